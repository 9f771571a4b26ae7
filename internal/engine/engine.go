// Package engine assembles the mirror, table, decoder and feed into watches, and
// shares them. The native API and both adapters stand on it.
package engine

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/wire"
)

// An Engine holds the tables of one cache, and the limits that they share.
type Engine struct {
	config Config
	slots  chan struct{}
	budget *decode.Budget

	mu      sync.Mutex
	running map[*Table]struct{}
	shares  map[Key]*share
	closed  bool
	holding bool
	waiting []func()       // The shared tables that Hold keeps from running.
	owned   sync.WaitGroup // The goroutines of shared tables.
}

// New returns an Engine. It starts nothing.
func New(config Config) *Engine {
	e := &Engine{
		config:  config,
		slots:   make(chan struct{}, config.ConcurrentLists),
		running: map[*Table]struct{}{},
		shares:  map[Key]*share{},
	}
	if config.DecodedLimit >= 0 {
		e.budget = decode.NewBudget(config.DecodedLimit)
	}
	return e
}

// Config returns the Engine's settings.
func (e *Engine) Config() *Config { return &e.config }

// A Key identifies a shared table. Equal keys must describe equal tables.
type Key struct {
	Type     reflect.Type
	Kind     schema.GroupVersionKind
	Resource schema.GroupVersionResource
	// Selection stands for the namespaces and selectors.
	Selection string
	// Transform names the transform, if there is one.
	Transform string
}

type share struct {
	table   *Table
	holders int
	stop    context.CancelFunc
}

// Acquire returns a view of the running table for key, which it starts from spec
// and origin if there is none. The table stops when its last holder releases it.
//
// A request for metadata reads from a matching table of whole objects, if one is
// open, so that the two cannot disagree.
func (e *Engine) Acquire(key Key, spec Spec, origin Origin) (view View, release func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return View{}, nil, &health.Error{Cause: health.Closed, Resource: spec.describe()}
	}
	held := e.shares[key]
	if held == nil {
		if codec := spec.newCodec(); codec.Form() == wire.Metadata {
			if wholeKey, ok := e.findWhole(key); ok {
				codec.LearnKind(wholeKey.Kind)
				key, held, view.metadata = wholeKey, e.shares[wholeKey], codec
			}
		}
	}
	if held == nil {
		ctx, stop := context.WithCancel(context.Background())
		held = &share{table: e.NewTable(spec), stop: stop}
		e.shares[key] = held
		e.running[held.table] = struct{}{}
		if run := func() { held.table.Run(ctx, origin) }; e.holding {
			e.waiting = append(e.waiting, run)
		} else {
			e.owned.Go(run)
		}
	}
	held.holders++
	view.Table = held.table
	return view, sync.OnceFunc(func() { e.release(key, held) }), nil
}

// Hold keeps shared tables from running until start is called. They can be
// acquired, indexed and subscribed to meanwhile.
func (e *Engine) Hold() (start func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.holding = true
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.runWaiting()
	}
}

func (e *Engine) runWaiting() {
	for _, run := range e.waiting {
		e.owned.Go(run)
	}
	e.holding, e.waiting = false, nil
}

func (e *Engine) findWhole(metadata Key) (Key, bool) {
	for key := range e.shares {
		sameResource := metadata.Kind.Kind != "" && key.Kind == metadata.Kind ||
			metadata.Resource.Resource != "" && key.Resource == metadata.Resource
		if sameResource && key.Selection == metadata.Selection && key.Transform == "" && metadata.Transform == "" {
			return key, true
		}
	}
	return Key{}, false
}

func (e *Engine) release(key Key, held *share) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if held.holders--; held.holders == 0 {
		delete(e.shares, key)
		held.stop()
	}
}

// Close stops the shared tables, and waits until all that they started has ended.
func (e *Engine) Close() {
	e.mu.Lock()
	e.closed = true
	for _, held := range e.shares {
		held.stop()
	}
	clear(e.shares)
	e.runWaiting() // So that they end, with their subscriptions.
	e.mu.Unlock()
	e.owned.Wait()
}

func (e *Engine) setRunning(t *Table, running bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if running {
		e.running[t] = struct{}{}
	} else {
		delete(e.running, t)
	}
}

// Status describes each running table.
func (e *Engine) Status() []health.Watch {
	e.mu.Lock()
	tables := slices.Collect(maps.Keys(e.running))
	e.mu.Unlock()
	watches := make([]health.Watch, len(tables))
	for i, t := range tables {
		watches[i] = t.Status()
	}
	slices.SortFunc(watches, func(a, b health.Watch) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
	return watches
}

// logger prefers the configured logger, and then the context's.
func (e *Engine) logger(ctx context.Context) logr.Logger {
	if e.config.Log != nil {
		return *e.config.Log
	}
	return klog.FromContext(ctx)
}
