// Package graph keeps collections computed from other collections.
//
// One goroutine works in rounds. A round reads each input at a single snapshot, and brings a
// collection up to date before any other reads it. So no output mixes old and new states.
package graph

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/notify"
)

// A Graph is a set of nodes, which end together.
type Graph struct {
	engine   *engine.Engine
	lifetime context.Context
	end      context.CancelFunc
	wake     chan struct{}
	running  atomic.Bool

	begun, finished atomic.Uint64 // Rounds.
	progress        notify.Signal

	// mu guards the nodes, and what they depend on. Only Run changes the latter, so it reads
	// that without the lock.
	mu    sync.Mutex
	nodes []*Node

	// Only Run uses these.
	round    uint64
	sources  map[*engine.Collection]*source
	stack    []*Node // Those being refreshed, each for the one before it.
	watching sync.WaitGroup
}

// New returns an empty Graph, which starts nothing.
func New() *Graph {
	config, _ := engine.NewConfig[engine.Option](nil) // Only an option can fail.
	g := &Graph{engine: engine.New(config), wake: make(chan struct{}, 1), sources: map[*engine.Collection]*source{}}
	g.lifetime, g.end = context.WithCancel(context.Background())
	return g
}

// Lifetime returns a context that ends when Run returns.
func (g *Graph) Lifetime() context.Context { return g.lifetime }

// Run keeps the nodes up to date until ctx ends, and then closes them.
func (g *Graph) Run(ctx context.Context) error {
	if g.running.Swap(true) {
		return errors.New("derive: a graph runs only once")
	}
	defer g.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // It ends the requests, also where a function ends the goroutine.
	retry := time.NewTimer(0)
	defer retry.Stop()
	for ctx.Err() == nil {
		if retryAt := g.runRound(ctx); retryAt.IsZero() {
			retry.Stop()
		} else {
			retry.Reset(time.Until(retryAt))
		}
		select {
		case <-g.wake:
		case <-retry.C:
		case <-ctx.Done():
		}
	}
	return nil
}

func (g *Graph) runRound(ctx context.Context) (retryAt time.Time) {
	g.round = g.begun.Add(1)
	for _, n := range g.list() {
		if n.spec.Compute != nil {
			_ = n.refresh(ctx) // Only a fetch can close a cycle, and that gets the error.
			retryAt = earlier(retryAt, n.retryAt)
		}
	}
	for key, s := range g.sources {
		if s.endRound(); s.edges == 0 {
			s.close()
			delete(g.sources, key)
		}
	}
	if ctx.Err() == nil {
		g.finished.Store(g.round)
		g.progress.Notify()
	}
	return retryAt
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// awaitRound returns once a round has begun and finished, or the Graph has ended.
func (g *Graph) awaitRound(ctx context.Context) error {
	wanted := g.begun.Load() + 1
	notify.Wake(g.wake)
	for {
		next := g.progress.Next()
		if g.finished.Load() >= wanted {
			return nil
		}
		select {
		case <-next:
		case <-g.lifetime.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (g *Graph) list() []*Node {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.nodes
}

// nodeOf returns the node that computes a collection, or nil if none of this Graph does.
func (g *Graph) nodeOf(c *engine.Collection) *Node {
	nodes := g.list()
	if i := slices.IndexFunc(nodes, func(n *Node) bool { return n.spec.Compute != nil && n.view.Collection() == c }); i >= 0 {
		return nodes[i]
	}
	return nil
}

func (g *Graph) close() {
	for _, s := range g.sources {
		s.close()
	}
	g.sources = nil
	g.watching.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range g.nodes {
		n.close()
	}
	g.nodes = nil
	g.end()
}
