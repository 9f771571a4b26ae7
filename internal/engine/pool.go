package engine

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/fetch"
	"github.com/kubestow/kubestow/internal/pack"
	"github.com/kubestow/kubestow/internal/reflector"
)

// Limits are the settings that the watches of a Pool share.
type Limits struct {
	ConcurrentLists int   // Zero unless the program has set a limit.
	DecodedLimit    int64 // Negative for none.
	FetchedLimit    int64
}

func defaultLimits() Limits { return Limits{DecodedLimit: -1, FetchedLimit: 32 << 20} }

// newTurns returns Turns for one in so many of the lists that may run at once.
func (l Limits) newTurns(oneIn int) *reflector.Turns {
	const usualLists = 8
	return reflector.NewTurns(max(1, cmp.Or(l.ConcurrentLists, usualLists)/oneIn), l.ConcurrentLists > 0)
}

// A Pool holds what watches share, and knows those that run. An Engine that is given
// none has one of its own.
type Pool struct {
	limits  Limits
	turns   *reflector.Turns
	budget  *decode.Budget
	fetched *fetch.Store

	mu sync.Mutex
	// running is weak, since a manager that is never started has no way to stop its watches.
	// A value, if set, replaces the watch's own status.
	running  map[weak.Pointer[Watch]]func() health.Watch
	packings map[packingKey]weak.Pointer[packing]
	// unreached has the Engines that can open no watch, and why.
	unreached map[weak.Pointer[Engine]]*health.Error
}

// NewPool returns an empty Pool. Of config it takes the limits, and anything else is an error.
func NewPool(config Config) (*Pool, error) {
	rest := config
	if rest.Limits = defaultLimits(); !rest.IsDefault() {
		return nil, errors.New("a pool takes only WithConcurrentLists, WithDecodedLimit and WithFetchedLimit: give other options to each cache")
	}
	return newPool(config.Limits), nil
}

func newPool(limits Limits) *Pool {
	return &Pool{
		limits: limits, turns: limits.newTurns(1), budget: decode.NewBudget(limits.DecodedLimit), fetched: fetch.NewStore(limits.FetchedLimit),
		running: map[weak.Pointer[Watch]]func() health.Watch{}, packings: map[packingKey]weak.Pointer[packing]{},
		unreached: map[weak.Pointer[Engine]]*health.Error{},
	}
}

// A packing is how the objects of one kind are packed and decoded.
type packing struct {
	codec  *decode.Codec // Nil without an ObjectType.
	packer pack.Packer
}

type packingKey struct {
	objectType reflect.Type
	objectGVK  schema.GroupVersionKind
	resource   schema.GroupVersionResource
}

// packingFor shares bases between clusters, except where one cluster's bytes must not show
// in another's: among Secrets, in what may be Secrets, and in a state file.
func (e *Engine) packingFor(spec *Spec) *packing {
	key := packingKey{reflect.TypeOf(spec.ObjectType), spec.ObjectGVK, spec.guessResource()}
	if e.config.Pool == nil || e.config.Saving.Folder != nil && !spec.Unsaved ||
		key.resource.Version == "" || key.resource.GroupResource() == (schema.GroupResource{Resource: "secrets"}) {
		return &packing{codec: spec.newCodec()}
	}
	p := e.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	shared := p.packings[key].Value()
	if shared == nil {
		maps.DeleteFunc(p.packings, func(_ packingKey, other weak.Pointer[packing]) bool { return other.Value() == nil })
		shared = &packing{codec: spec.newCodec()}
		p.packings[key] = weak.Make(shared)
	}
	return shared
}

func (p *Pool) setRunning(w *Watch, running bool) {
	key := weak.Make(w)
	if !running {
		p.forget(key)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.running[key]; !known {
		p.running[key] = nil
		runtime.AddCleanup(w, p.forget, key)
	}
}

func (p *Pool) forget(key weak.Pointer[Watch]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, key)
}

// ReportAs has the Pool describe the watch as its owner does. Run must follow.
func (w *Watch) ReportAs(status func() health.Watch) {
	p := w.engine.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running[weak.Make(w)] = status
}

// SetUnreached has an Engine that has no watch show in its Pool as a failing one, until
// this is called with nil.
func (e *Engine) SetUnreached(err *health.Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setUnreached(err)
}

// setUnreached needs the Engine's lock.
func (e *Engine) setUnreached(err *health.Error) {
	p := e.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil || e.closed || len(e.shares) > 0 || e.config.Pool == nil {
		delete(p.unreached, weak.Make(e))
		return
	}
	maps.DeleteFunc(p.unreached, func(other weak.Pointer[Engine], _ *health.Error) bool { return other.Value() == nil })
	p.unreached[weak.Make(e)] = err
}

// Status describes each running watch.
func (p *Pool) Status() []health.Watch { return p.statusOf(func(*Engine, string) bool { return true }) }

// ClusterStatus describes each running watch on one cluster.
func (p *Pool) ClusterStatus(name string) []health.Watch {
	return p.statusOf(func(_ *Engine, cluster string) bool { return cluster == name })
}

func (p *Pool) statusOf(isWanted func(_ *Engine, cluster string) bool) (watches []health.Watch) {
	p.mu.Lock()
	running := maps.Clone(p.running)
	for key, err := range p.unreached {
		if e := key.Value(); e != nil && isWanted(e, err.Cluster) {
			watches = append(watches, health.Watch{Cluster: err.Cluster, Resource: err.Resource, State: health.Failing, LastError: err})
		}
	}
	p.mu.Unlock()
	var (
		// A base that several watches share counts for the first that is measured.
		meter     pack.Meter
		measuring sync.Mutex
	)
	for key, describe := range running {
		w := key.Value()
		if w == nil || !isWanted(w.engine, w.current().Scope.Cluster) {
			continue
		}
		if describe == nil {
			describe = w.View().Status
		}
		status := describe()
		if w.engine.config.Pool != nil {
			status.Measure = sync.OnceValue(func() health.Memory {
				measuring.Lock()
				defer measuring.Unlock()
				return measure(w.collection.Rows(), &meter)
			})
		}
		watches = append(watches, status)
	}
	slices.SortFunc(watches, func(a, b health.Watch) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
	return watches
}
