package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
)

// A program uses a mirror as a controller would. It is the subject, from inside.
type program struct {
	pods       *kubestow.Mirror[corev1.Pod]
	byNode     *kubestow.Index[corev1.Pod]
	fast, slow atomic.Uint64
	busy       sync.RWMutex // Readers hold it shared, so that a sample sees none at work.
	baseline   int64
}

// serveSamples answers each line of standard input with a sample, until that ends.
func serveSamples(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	p := &program{baseline: liveHeap()}
	// The limit is low enough for the slow subscriber to pass it in each round.
	cache, err := kubestow.New(config, kubestow.WithLogger(logr.Discard()), kubestow.WithBacklogLimit(256<<10))
	if err != nil {
		return err
	}
	defer cache.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if p.pods, err = kubestow.Watch[corev1.Pod](ctx, cache); err != nil {
		return err
	}
	p.byNode = kubestow.NewIndex("node", func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} })
	p.pods.AddIndex(p.byNode)

	go p.follow(ctx, &p.fast, 0, kubestow.ResyncEvery(30*time.Second))
	go p.follow(ctx, &p.slow, 250)
	go func() { fail(p.repeat(ctx, 50*time.Millisecond, p.readOneNode)) }()
	go func() { fail(p.repeat(ctx, time.Second, p.subscribeBriefly)) }()

	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		s, err := p.sample(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow keeps the sum of the UIDs that it has been told of. Unless stallEvery is
// zero, it stalls for half a second after that many changes.
func (p *program) follow(ctx context.Context, uids *atomic.Uint64, stallEvery int, options ...kubestow.ChangesOption) {
	seen := 0
	for change := range p.pods.Changes(ctx, options...) {
		if change.Old.IsZero() {
			uids.Add(hash([]byte(change.New.Shared().UID)))
		} else if change.New.IsZero() {
			uids.Add(-hash([]byte(change.Old.UID())))
		}
		if seen++; stallEvery > 0 && seen%stallEvery == 0 && !change.Initial {
			_ = sleep(ctx, 500*time.Millisecond) // The loop ends with ctx.
		}
	}
}

func (p *program) repeat(ctx context.Context, period time.Duration, work step) (err error) {
	for err == nil {
		p.busy.RLock()
		err = work(ctx)
		p.busy.RUnlock()
		if err == nil {
			err = sleep(ctx, period)
		}
	}
	return err
}

// readOneNode reads the first pod's neighbours, often enough to keep them decoded.
func (p *program) readOneNode(ctx context.Context) error {
	snapshot, err := p.pods.Snapshot(ctx)
	if err != nil {
		return err
	}
	all, err := snapshot.List()
	if err != nil {
		return err
	}
	for first := range all {
		neighbours, err := snapshot.Shared().List(p.byNode.Is(first.Spec.NodeName))
		if err != nil {
			return err
		}
		for pod := range neighbours {
			if pod.Spec.NodeName != first.Spec.NodeName {
				return fmt.Errorf("the index has %s under the wrong node", pod.Name)
			}
		}
		break
	}
	return nil
}

func (p *program) subscribeBriefly(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	for change := range p.pods.Changes(ctx) {
		if change.Initial && change.Type != kubestow.Added {
			return fmt.Errorf("a subscription began with %s", change.Type)
		}
	}
	return nil
}

func (p *program) sample(ctx context.Context) (sample, error) {
	p.busy.Lock()
	defer p.busy.Unlock()
	snapshot, err := p.pods.Snapshot(ctx)
	if err != nil {
		return sample{}, err
	}
	pods, err := snapshot.Refs()
	if err != nil {
		return sample{}, err
	}
	var s sample
	for pod := range pods {
		if err := s.Table.add(pod.Object()); err != nil {
			return sample{}, err
		}
	}
	status := p.pods.Status()
	s.AtRest = status.State == health.Current
	for _, subscriber := range status.Subscribers {
		s.AtRest = s.AtRest && subscriber.Backlog == 0
	}
	for _, count := range status.Relists {
		s.Relists += count
	}
	s.Fast, s.Slow, s.Heap, s.Goroutines = p.fast.Load(), p.slow.Load(), liveHeap()-p.baseline, runtime.NumGoroutine()
	return s, nil
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // Pools take two collections to empty.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
