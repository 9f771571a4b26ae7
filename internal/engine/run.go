package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/table"
	"github.com/kubestow/kubestow/internal/wire"
	"github.com/kubestow/kubestow/internal/writes"
)

const (
	// drainTimeout bounds the wait for the last changes of a namespace that has gone.
	drainTimeout = 5 * time.Second
	// errorPause is client-go's shortest back-off. A source's first retries are
	// quicker, and a handler that counts failures should not take them for several.
	errorPause = 800 * time.Millisecond
)

// errRemoved stops a source whose table goes on.
var errRemoved = errors.New("the namespace was removed")

// A runner owns the sources of a running table.
type runner struct {
	*Table
	origin   Origin
	identity wire.Identity
	sources  map[string]*source // By namespace.
	// slots keeps a resource whose lists hang from taking all of the Engine's.
	slots chan struct{}
	// following is set where the parts change, and followNamespaces says when they stand.
	following bool
}

// Run feeds the table until ctx ends, and may be called once. When it returns,
// its sources and subscriptions have ended, and the last state is still readable.
func (t *Table) Run(ctx context.Context, origin Origin) {
	log := t.engine.logger(ctx).WithName("kubestow").WithValues("watch", t.spec.Name, "resource", t.spec.describe())
	t.log.Store(&log)
	t.engine.setRunning(t, true)
	log.V(1).Info("Watch started", "type", reflect.TypeOf(t.spec.Example))
	if origin.Client == nil {
		t.noteUnpacked(origin.Unpacked)
	}
	if len(origin.Parts) == 0 {
		origin.Parts = []Part{{}}
	}
	r := &runner{Table: t, origin: origin, sources: map[string]*source{}}
	r.slots = make(chan struct{}, max(1, t.engine.config.ConcurrentLists/2))
	defer r.finish(time.Now())
	if !r.identify(ctx) {
		return
	}
	if shards := t.engine.config.Shards; shards.divides(r.identity) {
		defer shards.follow(t)()
	}
	switch first := origin.Parts[0]; {
	case r.identity.ClusterScoped:
		first.Namespace, first.Except = "", nil
		r.setParts(ctx, []Part{first}, true)
	case len(origin.Parts) == 1 && first.Namespace == "" && t.engine.config.LimitsNamespaces():
		r.following = true
		r.followNamespaces(ctx, first)
	default:
		r.setParts(ctx, origin.Parts, len(origin.Parts) == 1)
	}
	<-ctx.Done()
}

func (r *runner) finish(started time.Time) {
	for _, s := range r.sources {
		s.stop(nil)
	}
	for _, s := range r.sources {
		<-s.done
	}
	r.cover(func(c *coverage) { c.closed = true })
	r.feed.Close()
	if r.journal != nil {
		r.journal.Close()
	}
	if r.detector != nil {
		r.detector.Close()
	}
	r.objects.Close()
	r.engine.setRunning(r.Table, false)
	r.Logger().V(1).Info("Watch stopped", "duration", time.Since(started),
		"objects", r.Current().Rows.Len(), "events", r.stats.events.Load())
	close(r.done)
}

// identify learns the resource, and returns false if ctx ends first.
func (r *runner) identify(ctx context.Context) bool {
	r.identity = guessIdentity(&r.spec, &r.origin)
	if !r.origin.Discover {
		return true
	}
	var monitor *mirror.Monitor
	reporting := r.reporting(ctx, r.origin.Parts[0].Namespace)
	reporting.OnSettled = func() {
		r.cover(func(c *coverage) {
			if c.discovery != nil {
				_, c.failure = monitor.Standing()
			}
		})
	}
	monitor = mirror.NewMonitor(reporting)
	defer monitor.Stop()
	r.cover(func(c *coverage) { c.discovery = monitor })
	for backoff := new(mirror.Backoff); ctx.Err() == nil; {
		found, err := discover(ctx, &r.spec, &r.origin)
		if err == nil {
			r.identity = found
			r.codec.LearnKind(found.Kind)
			r.cover(func(c *coverage) {
				c.resource, c.discovery, c.failure = found.Resource.GroupResource().String(), nil, nil
			})
			return true
		}
		if ctx.Err() == nil {
			monitor.Fail("list", err)
			backoff.Wait(ctx, err)
		}
	}
	return false
}

// setParts starts and stops sources until there is one for each part.
func (r *runner) setParts(ctx context.Context, parts []Part, sole bool) {
	gone := maps.Clone(r.sources)
	var added []*source
	for _, part := range parts {
		if delete(gone, part.Namespace); r.sources[part.Namespace] == nil {
			r.sources[part.Namespace] = r.newSource(ctx, part, sole)
			added = append(added, r.sources[part.Namespace])
		}
	}
	if len(gone) > 0 {
		// A reader who waits on one of these is to wait on, and not be told that it has stopped.
		r.cover(func(c *coverage) { c.undecided = true })
	}
	for namespace, s := range gone {
		s.stop(errRemoved)
		<-s.done
		delete(r.sources, namespace)
	}
	r.write(func(tx *txn) {
		for _, s := range gone {
			s.release(tx, func(string) bool { return true })
		}
		r.coverage = r.coverage.with(func(c *coverage) {
			c.undecided = c.undecided && r.following
			c.failure, c.clusterScoped = nil, r.identity.ClusterScoped
			c.setSources(slices.Collect(maps.Values(r.sources)))
		})
	})
	for _, s := range added {
		s.start(ctx)
	}
}

// drain gives the sources that are about to go a moment to deliver what has
// happened. A namespace's deletion can overtake that of its objects.
func (r *runner) drain(ctx context.Context, keep []string) {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for namespace, s := range r.sources {
		if _, kept := slices.BinarySearch(keep, namespace); !kept {
			// Whatever is not delivered is released instead.
			draining.Go(func() { _ = s.mirror.AwaitPresent(ctx) })
		}
	}
	draining.Wait()
}

func (r *runner) newSource(ctx context.Context, part Part, sole bool) *source {
	s := &source{
		ingester: ingester{table: r.Table, transform: part.Transform, builder: new(table.Builder)},
		part:     part, sole: sole, remote: r.remote(part.Namespace), done: make(chan struct{}),
	}
	config := &r.engine.config
	reporting := r.reporting(ctx, part.Namespace)
	reporting.OnSettled = func() { r.settle(s) }
	s.mirror = mirror.New(mirror.Config{
		Remote: s.remote, Sink: s, Select: s.selectObjects, Reporting: reporting,
		Streaming: config.Streaming && r.origin.Client != nil, PageSize: config.PageSize, Slots: []chan struct{}{r.slots, r.engine.slots},
		Untimed: r.origin.Untimed, Unordered: r.origin.Client == nil,
	})
	if r.journal != nil {
		s.position = &position{}
	}
	s.saver = r.newSaver(s)
	return s
}

func (s *source) start(ctx context.Context) {
	ctx, s.stop = context.WithCancelCause(ctx)
	go func() {
		defer close(s.done)
		ctx, stopObserving := writes.Observe(ctx, s)
		defer stopObserving()
		if s.saver == nil {
			s.mirror.Run(ctx, nil)
		} else {
			s.saver.run(ctx)
		}
	}()
}

func (r *runner) remote(namespace string) mirror.Remote {
	if r.origin.Client == nil {
		values := &wire.Values{Source: r.origin.Values(namespace), Type: reflect.TypeOf(r.spec.Example)}
		values.OnSkip = func(object runtime.Object) {
			r.Logger().Error(nil, "Skipped an event of the wrong type", "got", reflect.TypeOf(object), "want", values.Type)
		}
		return values
	}
	endpoint := &wire.Endpoint{
		Client: r.origin.Client, Resource: r.identity.Resource, Namespace: namespace,
		Form: r.codec.Form(), Kind: r.identity.Kind.Kind, Gzip: r.origin.Client.AllowsGzip(),
	}
	if _, ok := r.spec.Example.(*unstructured.Unstructured); ok {
		endpoint.OnKind = func(kind string) { r.codec.LearnKind(r.identity.Resource.GroupVersion().WithKind(kind)) }
	}
	return endpoint
}

func (r *runner) reporting(ctx context.Context, namespace string) mirror.Reporting {
	log := r.Logger()
	if namespace != "" {
		log = log.WithValues("namespace", namespace)
	}
	var (
		last   health.Cause
		lastAt time.Time
	)
	return mirror.Reporting{
		Resource: r.identity.Resource, Namespace: namespace, Log: log, OnRelist: r.stats.countRelist,
		OnError: func(failure *health.Error) {
			r.stats.countError(failure.Cause)
			if r.origin.OnError != nil && (failure.Cause != last || time.Since(lastAt) >= errorPause) {
				r.origin.OnError(ctx, failure)
				last, lastAt = failure.Cause, time.Now()
			}
		},
	}
}
