// Package mirror keeps a sink equal to a server by listing and watching it.
//
//	        ┌──────── expired, silent, unreachable ────────┐
//	        ▼                                              │
//	──▶ listing ──▶ watching ──── broke off ──▶ probing ───┤ server is behind us
//	                 ▲    │                        │
//	                 └────┴── timed out ◀──────────┘
//
// Every list is a consistent read, and only a list can move the sink back in time.
package mirror

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

// A Remote is one collection on a server.
type Remote interface {
	List(context.Context, metav1.ListOptions, func(*wire.Object) error) (metav1.ListMeta, error)
	Watch(context.Context, metav1.ListOptions) (wire.Stream, error)
}

// A Sink takes what a Mirror learns. Only Run's goroutine calls it.
type Sink interface {
	// BeginList starts to gather a list. One that fails is dropped uncommitted.
	BeginList(*metav1.ListOptions) List
	// Apply takes an added, modified or deleted object, or a bookmark.
	Apply(*wire.Event)
}

// A List gathers a new state for a Sink.
type List interface {
	// WantsNothing reports whether Add would drop every object.
	WantsNothing() bool
	Add(*wire.Object)
	// Commit replaces the Sink's state at once, and returns the number of changes.
	Commit(version string) (changes int)
}

// Config describes a Mirror.
type Config struct {
	Remote Remote
	Sink   Sink
	// Select sets the selectors of each request. It may also set a page size or a
	// watch time-out, and turn bookmarks off.
	Select func(*metav1.ListOptions)

	Streaming bool
	PageSize  int64 // Zero for no paging.
	// Each of Slots limits the lists that run at once, among the mirrors that share it.
	Slots []chan struct{}
	// Untimed is for a Remote that ignores time-outs and sends no bookmarks.
	Untimed bool
	// Unordered is for a Remote whose versions need not rise.
	Unordered bool

	Reporting
}

// A Mirror is one list-and-watch loop.
type Mirror struct {
	config      Config
	progress    progress
	sharedProbe sharedProbe
	*Monitor

	// The rest belongs to Run's goroutine.
	selectors     selectors // Those of the last list.
	saved         Saved
	listedAt      time.Time
	relistCause   health.RelistCause
	listBackoff   Backoff
	watchBackoff  Backoff
	badWatches    int
	missedTargets int
	hasBookmarks  bool
	cannotStream  bool
}

type selectors struct{ label, field, shard string }

func selectorsOf(options *metav1.ListOptions) selectors {
	return selectors{options.LabelSelector, options.FieldSelector, options.ShardSelector}
}

// New returns a Mirror that has yet to Run.
func New(config Config) *Mirror {
	return &Mirror{config: config, sharedProbe: sharedProbe{turn: make(chan struct{}, 1)}, Monitor: NewMonitor(config.Reporting)}
}

type state uint8

const (
	listing state = iota
	watching
	probing
)

// Run mirrors until ctx ends, starting from a saved state unless that is nil.
// Everything that it starts has ended when it returns.
func (m *Mirror) Run(ctx context.Context, saved Saved) {
	m.saved = saved
	ctx = logr.NewContext(ctx, m.config.Log)
	defer m.Stop()
	defer m.progress.stop()
	for next := listing; ctx.Err() == nil; {
		switch next {
		case listing:
			next = m.list(ctx)
		case watching:
			next = m.watch(ctx)
		case probing:
			next = m.probe(ctx)
		}
	}
}

// Version returns the resource version that the sink has reached.
func (m *Mirror) Version() string { return m.progress.current() }

// Relist asks for a list, which compares the sink with the server.
func (m *Mirror) Relist(cause health.RelistCause) { m.progress.requestRelist(cause) }

// Status describes the Mirror.
func (m *Mirror) Status() health.Source {
	status := m.Monitor.Status()
	status.ResourceVersion = m.Version()
	if m.config.Untimed && status.State == health.Current {
		status.CurrentAsOf = time.Now()
	}
	return status
}

func (m *Mirror) options() metav1.ListOptions {
	options := metav1.ListOptions{Limit: m.config.PageSize, AllowWatchBookmarks: true}
	if m.config.Select != nil {
		m.config.Select(&options)
	}
	return options
}

func (m *Mirror) relist(cause health.RelistCause) state {
	m.relistCause = cause
	return listing
}

// fail records a failed request, and waits before the next.
func (m *Mirror) fail(ctx context.Context, verb string, err error, backoff *Backoff) health.Cause {
	if ctx.Err() != nil {
		return health.Closed
	}
	cause := m.Fail(verb, err)
	m.progress.wake()
	backoff.Wait(ctx, err)
	return cause
}
