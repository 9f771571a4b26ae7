package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

// An informerRun is one informer of the client-go adapter on one cluster.
type informerRun struct {
	*cluster
	informer      cache.SharedIndexInformer
	choice        *namespaceChoice
	registrations map[*loop]cache.ResourceEventHandlerRegistration
	delivers      bool // Whether handlers have begun to get events.
}

func (r *informerRun) play() {
	r.note("behind the adapter")
	r.history.adapter, r.history.backlogLimit = true, math.MaxInt64
	r.history.scopes = slices.Collect(slices.Chunk(r.keys, 1)) // A store has no snapshots.
	r.registrations = map[*loop]cache.ResourceEventHandlerRegistration{}
	r.choice = r.chooseNamespaces()
	r.prepare()
	r.open()
	ctx, stop := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	r.join(fast)
	running.Go(func() { r.informer.RunWithContext(ctx) })
	r.takeSteps(r)
	r.releaseAll()
	r.settle()

	for _, l := range r.loops {
		l.stayed = true
	}
	stop()
	running.Wait()
	utilnet.CloseIdleConnectionsFor(r.http.Transport)
	synctest.Wait()
	r.history.leftovers.watches = r.server.Stats().OpenWatches
}

func (r *informerRun) open() {
	config := r.connect()
	options := informers.WithOptions(append(r.cacheOptions(), kubestow.WithLogger(logr.Discard()), r.choice.option)...)
	all := []informers.SharedInformerOption{options}
	if r.selects {
		all = append(all, informers.WithTweakListOptions(selectWatched))
	}
	if r.oneIn(3) {
		pick(r.cluster, r.inject, r.forbidNamespace)()
	}
	if !r.custom {
		r.informer = must(informers.New(kubernetes.NewForConfigOrDie(config), 0, all...)).Core().V1().ConfigMaps().Informer()
		return
	}
	// Any JSON can be unstructured, so it takes a transform to make an object unreadable.
	all = append(all, informers.WithTransform(func(o any) (any, error) {
		if describe(o.(runtime.Object)).unreadable {
			return nil, errors.New("its size is not a number")
		}
		return o, nil
	}))
	r.informer = must(informers.NewDynamicFactory(config, 0, all...)).ForResource(r.resource).Informer()
}

func (r *informerRun) join(pace pace) {
	l, ctx := r.newLoop(pace)
	l.coalesced = r.history.backlogLimit < math.MaxInt64 // A status does not tell handlers apart.
	note := func(e event, o any) {
		m := must(meta.Accessor(o))
		e.key, e.at = m.GetNamespace()+"/"+m.GetName(), time.Now()
		l.record(e)
		l.dawdle(ctx, pace)
	}
	state := func(o any) object { return describe(o.(runtime.Object)) }
	r.registrations[l] = must(r.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(o any, initial bool) { note(event{change: kubestow.Added, new: state(o), initial: initial}, o) },
		UpdateFunc: func(old, o any) { note(event{change: kubestow.Updated, old: state(old), new: state(o)}, o) },
		DeleteFunc: func(o any) {
			tombstone, inferred := o.(cache.DeletedFinalStateUnknown)
			if inferred {
				o = tombstone.Obj
			}
			note(event{change: kubestow.Deleted, old: state(o), inferred: inferred}, o)
		},
	}))
	l.firstRead = len(r.history.reads)
}

func (r *informerRun) leave() {
	if l := r.takeLoop(); l != nil {
		r.check(r.informer.RemoveEventHandler(r.registrations[l]))
		l.cancel()
	}
}

func (r *informerRun) changeNamespaces() { r.choice.change(r.settle) }

func (r *informerRun) settle() {
	r.healAll()
	r.sleep(healingTime)
	if r.choice.lags {
		r.sleep(healingTime) // The watch of the namespaces recovers first.
	}
	r.take(read{settled: true}, false)
	r.readAtRest()
}

func (r *informerRun) read() {
	r.note("read")
	r.take(read{}, false)
}

func (r *informerRun) readAtRest() {
	synctest.Wait()
	r.take(r.restingRead(), true)
}

func (r *informerRun) take(result read, atRest bool) {
	// Until then, a store answers with whatever it has, as client-go's does.
	if r.delivers = r.delivers || r.informer.HasSynced() || r.loops[0].delivered() > 0; !r.delivers && !result.settled {
		return
	}
	start := time.Now()
	result.floors, result.held = maps.Clone(r.floors), r.choice.held()
	requests := r.requests()
	result.gets = map[string]answer{}
	for _, key := range r.keys {
		result.gets[key] = r.get(key)
	}
	if r.choice.lags && !result.settled {
		result.takeHeldFromGets()
	}
	if namespace := pick(r.cluster, r.namespaces...); atRest && time.Since(start) == 0 {
		// Reads that asked the server, to wait for a write, may each have had another answer.
		if listed := r.list(namespace); r.requests() == requests {
			result.lists = map[string]listing{namespace: listed}
		}
	} else {
		result.delivered = nil
	}
	result.moment, result.getsAtExit = r.moment(), result.gets
	result.status.Subscribers = r.informer.(health.Reporter).Status()[0].Subscribers
	r.note("took read", len(r.history.reads), result.gets)
	r.history.reads = append(r.history.reads, result)
}

func (r *informerRun) requests() int { return len(r.server.Requests(stowtest.Match{})) }

// takeHeldFromGets is for a cache that may not have heard yet which namespaces to hold.
func (r *read) takeHeldFromGets() {
	clear(r.held)
	for key, got := range r.gets {
		r.held[namespaceOf(key)] = r.held[namespaceOf(key)] || got.err.cause != health.NotHeld
	}
	maps.DeleteFunc(r.gets, func(key string, got answer) bool { return r.held[namespaceOf(key)] && got.err.cause == health.NotHeld })
}

func (r *informerRun) get(key string) answer {
	switch o, exists, err := r.informer.GetStore().GetByKey(key); {
	case errors.Is(err, context.DeadlineExceeded): // A store's read waits only so long.
		return answer{err: failure{text: err.Error(), cause: "TimedOut"}}
	case err != nil || !exists:
		return answer{err: failureOf(err)}
	default:
		return answer{object: describe(o.(runtime.Object))}
	}
}

// list reads as a generated lister does, whose errors have no cause.
func (r *informerRun) list(namespace string) listing {
	listed := world{}
	err := cache.ListAllByNamespace(r.informer.GetIndexer(), namespace, labels.Everything(), func(o any) {
		listed[fmt.Sprint(namespace, "/", must(meta.Accessor(o)).GetName())] = describe(o.(runtime.Object))
	})
	if err != nil {
		r.did["a generated lister fails"] = true
		return listing{err: failure{text: err.Error(), cause: "Unknown"}}
	}
	return listing{objects: listed}
}
