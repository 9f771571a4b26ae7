// Package engine assembles reflectors, collections and checkpoints into watches, and
// shares them. The native API and both adapters stand on it.
package engine

import (
	"context"
	"reflect"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

// An Engine holds the watches of one cache.
type Engine struct {
	config Config
	pool   *Pool
	server *wire.Release // Nil where the program has chosen a page size.

	mu      sync.Mutex
	shares  map[Key]*share
	closed  bool
	holding bool
	waiting []func()       // The shared watches that Hold keeps from running.
	owned   sync.WaitGroup // The goroutines of shared watches.
}

// New returns an Engine. It starts nothing.
func New(config Config) *Engine {
	e := &Engine{config: config, pool: config.Pool, shares: map[Key]*share{}}
	if e.pool == nil {
		e.pool = newPool(config.Limits)
	}
	if !config.PageSizeSet {
		e.server = new(wire.Release)
	}
	return e
}

// Config returns the Engine's settings.
func (e *Engine) Config() *Config { return &e.config }

// A Key identifies a shared watch. Equal keys must describe equal watches.
type Key struct {
	Type     reflect.Type
	GVK      schema.GroupVersionKind
	Resource schema.GroupVersionResource
	// Selection stands for the namespaces and selectors.
	Selection string
	// Transform names the transform, if there is one.
	Transform string
}

type share struct {
	watch   *Watch
	holders int
	stop    context.CancelFunc
	// private is set once its objects may differ from what its Key says.
	private bool
}

// Acquire returns a view of the running watch for key, which it starts from spec
// if there is none. It calls source as the watch starts to run. The watch stops when its
// last holder releases it.
//
// A request for metadata reads from a matching watch of full objects, if one is
// open, so that the two cannot disagree. A resumable one needs a journal of its own.
func (e *Engine) Acquire(key Key, spec Spec, source func() SourceConfig) (_ View, release func(), _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return View{}, nil, &health.Error{Cause: health.Closed, Cluster: e.config.Cluster, Resource: spec.describe()}
	}
	watched := spec
	if e.config.IsOnDemand(&spec) && !spec.Resumable {
		// All forms read one watch of metadata, unless a transform sets one apart.
		if watched = spec.asOnDemand(); key.Transform == "" {
			key.Type = reflect.TypeOf(watched.ObjectType)
		}
	}
	held := e.shares[key]
	if held == nil && !spec.Resumable && key.isMetadata() {
		if full, ok := e.findFullObjects(key); ok {
			key, held = full, e.shares[full]
		}
	}
	if held == nil {
		ctx, stop := context.WithCancel(context.Background())
		held = &share{watch: e.NewWatch(watched), stop: stop}
		e.shares[key] = held
		e.linkFollowers(key)
		e.pool.setRunning(held.watch, true)
		e.setUnreached(nil)
		if run := func() { held.watch.Run(ctx, source()) }; e.holding {
			e.waiting = append(e.waiting, run)
		} else {
			e.owned.Go(run)
		}
	}
	held.holders++
	return held.watch.viewAs(&spec), sync.OnceFunc(func() { e.release(key, held) }), nil
}

// Hold keeps shared watches from running until start is called. They can be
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

// findFullObjects passes over unstructured objects, whose metadata need not be valid.
func (e *Engine) findFullObjects(metadata Key) (Key, bool) {
	for key, held := range e.shares {
		if !held.private && key.selectsAs(metadata) && key.Type != reflect.TypeFor[*unstructured.Unstructured]() && key.Transform == "" && metadata.Transform == "" {
			return key, true
		}
	}
	return Key{}, false
}

// Unshare keeps metadata from being read from the watch. It reports false if the
// watch is shared already.
func (v View) Unshare() bool {
	e := v.watch.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, held := range e.shares {
		if held.watch == v.watch {
			held.private = held.holders == 1
			return held.private
		}
	}
	return true
}

func (e *Engine) release(key Key, held *share) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if held.holders--; held.holders == 0 {
		delete(e.shares, key)
		e.linkFollowers(key)
		held.stop()
	}
}

// Close stops the shared watches, and waits until all that they started has ended.
func (e *Engine) Close() {
	e.mu.Lock()
	e.closed = true
	e.setUnreached(nil)
	for _, held := range e.shares {
		held.stop()
	}
	clear(e.shares)
	e.runWaiting() // So that they end, with their subscriptions.
	e.mu.Unlock()
	e.owned.Wait()
}

// Status describes each running watch.
func (e *Engine) Status() []health.Watch {
	return e.pool.statusOf(func(owner *Engine, _ string) bool { return owner == e })
}

// logger prefers the configured logger, and then the context's.
func (e *Engine) logger(ctx context.Context) logr.Logger {
	if e.config.Log != nil {
		return *e.config.Log
	}
	return klog.FromContext(ctx)
}
