package mirror

import (
	"cmp"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
)

const (
	// failureGrace is how long a failure that often passes is kept from callers.
	failureGrace = 3 * time.Second
	// One cause is logged once in logQuiet.
	logQuiet = 5 * time.Minute
)

// Reporting says how a Monitor names and reports what it sees.
type Reporting struct {
	Resource  schema.GroupVersionResource
	Namespace string
	Log       logr.Logger
	// OnSettled is called when the result of Standing may have changed.
	OnSettled func()
	// OnError, if set, is called with each failure.
	OnError func(*health.Error)
	// OnRelist, if set, is called after each list but the first.
	OnRelist func(health.RelistCause)
}

// A Monitor keeps the health of one source, and logs its failures without a flood.
type Monitor struct {
	Reporting

	mu       sync.Mutex
	status   health.Source
	synced   bool
	failure  *health.Error // The latest of an unbroken run of failures.
	told     bool          // Whether callers are told of that run.
	grace    *time.Timer
	loggedAt map[health.Cause]time.Time
	logged   bool // Whether the run has been logged.
}

// NewMonitor returns the Monitor of a source that has yet to sync.
func NewMonitor(reporting Reporting) *Monitor {
	return &Monitor{Reporting: reporting, status: health.Source{Namespace: reporting.Namespace}}
}

// Standing reports whether the source has ever synced, and the failure that
// callers should know of, if any.
func (m *Monitor) Standing() (synced bool, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.told {
		return m.synced, m.failure
	}
	return m.synced, nil
}

// Status describes the source.
func (m *Monitor) Status() health.Source {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	switch {
	case !m.synced && m.told:
		status.State = health.Failing
	case !m.synced:
		status.State = health.Syncing
	case m.failure != nil:
		status.State = health.Stale
	default:
		status.State = health.Current
	}
	return status
}

// Describe turns the error of a request into one for callers.
func (r Reporting) Describe(verb string, err error) *health.Error {
	cause := classify(err)
	if apierrors.IsNotFound(err) {
		// A missing kind must not pass for a missing object.
		err = &meta.NoResourceMatchError{PartialResource: r.Resource}
	}
	return &health.Error{
		Cause: cause, Verb: verb, Resource: r.Resource.GroupResource().String(), Namespace: r.Namespace,
		Err: withoutURL(err),
	}
}

// Fail records a failed request.
func (m *Monitor) Fail(verb string, err error) health.Cause {
	failure := m.Describe(verb, err)
	told, shouldLog := m.record(failure)
	if shouldLog {
		m.Log.Error(failure, "Request failed, retrying", "cause", failure.Cause)
	}
	if m.OnError != nil {
		m.OnError(failure)
	}
	if told {
		m.OnSettled()
	}
	return failure.Cause
}

func (m *Monitor) record(failure *health.Error) (told, shouldLog bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.failure, m.status.LastError, m.status.LastErrorAt = failure, failure, now
	if !oftenPasses(failure.Cause, failure.Err) {
		m.told = true
	} else if m.grace == nil {
		var timer *time.Timer
		timer = time.AfterFunc(failureGrace, func() { m.endGrace(&timer) })
		m.grace = timer
	}
	if at, ok := m.loggedAt[failure.Cause]; ok && now.Sub(at) < logQuiet {
		return m.told, false
	}
	if m.loggedAt == nil {
		m.loggedAt = map[health.Cause]time.Time{}
	}
	m.loggedAt[failure.Cause], m.logged = now, true
	return m.told, true
}

func (m *Monitor) endGrace(timer **time.Timer) {
	m.mu.Lock()
	current := m.grace == *timer
	m.told = m.told || current
	m.mu.Unlock()
	if current {
		m.OnSettled()
	}
}

// Stop ends the Monitor's timer.
func (m *Monitor) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopGrace()
}

func (m *Monitor) stopGrace() {
	if m.grace != nil {
		m.grace.Stop()
		m.grace = nil
	}
}

func (m *Monitor) setSelectors(label, field string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LabelSelector, m.status.FieldSelector = label, field
}

// listed records a list that began at start.
func (m *Monitor) listed(start time.Time, cause health.RelistCause) {
	m.mu.Lock()
	again := m.synced
	m.synced, m.status.CurrentAsOf = true, start
	watchesFail := m.failure != nil && m.failure.Verb == "watch" && cause == health.RelistNoWatch
	m.mu.Unlock()
	if !watchesFail {
		m.recovered()
	}
	if again && m.OnRelist != nil {
		m.OnRelist(cmp.Or(cause, health.RelistVerify))
	}
	m.OnSettled()
}

// wentOn records that a list has got past a failure. For the first list that ends the
// run of failures, so that callers wait for it and are not turned away.
func (m *Monitor) wentOn() {
	if synced, _ := m.Standing(); !synced {
		m.recovered()
		m.OnSettled()
	}
}

func (m *Monitor) confirmed() {
	m.confirmedAt(time.Now())
	m.recovered()
}

func (m *Monitor) confirmedAt(t time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.CurrentAsOf = t
}

// recovered ends a run of failures.
func (m *Monitor) recovered() {
	m.mu.Lock()
	wasLogged := m.logged
	m.failure, m.told, m.logged = nil, false, false
	m.stopGrace()
	m.mu.Unlock()
	if wasLogged {
		m.Log.Info("Recovered")
	}
}
