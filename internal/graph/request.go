package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/handle"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/table"
)

const (
	// A unit that has had no answer after stepAside lets others run, so that their requests
	// overlap. An object that is held comes sooner.
	stepAside = time.Millisecond
	// patience is how long a node with nothing else to do holds up the graph for answers.
	patience = time.Second
)

var (
	errUnanswered = errors.New("the server has not answered the request for an on-demand object yet")
	errAhead      = errors.New("an on-demand object has changed, and its watch has yet to show that")
)

// A request gets on-demand objects beside the graph. Its unit keeps it from one call to the next.
type request struct {
	asked   []*table.Entry
	cancel  context.CancelFunc
	overdue bool // Set once a round has gone on without it. None waits for it again.

	done   chan struct{}
	answer []*table.Entry
	err    error
}

type requestKey struct {
	handle *handle.Handle
	keys   string
}

// fetch returns the whole objects of an on-demand mirror's entries. If they take long, it ends
// the computation, which is run again when they have come.
func (c *Computation) fetch(e *edge, entries []*table.Entry, l *list) []*table.Entry {
	if len(entries) == 0 {
		return nil
	}
	r := c.requestFor(e, entries, l)
	if !r.overdue && !r.await(c.ctx, time.Now().Add(stepAside)) && c.isLast {
		r.await(c.ctx, c.batch.deadline())
	}
	if !notify.IsClosed(r.done) {
		c.awaited, c.unsynced = r, true
		c.Must(errUnanswered)
	}
	c.Must(r.err)
	return r.answer
}

func (c *Computation) requestFor(e *edge, entries []*table.Entry, l *list) *request {
	n, keys := c.node, make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = entry.Key()
	}
	key := requestKey{e.handle, strings.Join(keys, placeholder)}
	switch r := n.requests[c.unit][key]; {
	case r != nil && slices.Equal(r.asked, entries):
		return r
	case r != nil:
		r.cancel()
	case n.requests[c.unit] == nil:
		n.requests[c.unit] = map[requestKey]*request{}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	r, view, state := &request{asked: entries, cancel: cancel, done: make(chan struct{})}, e.handle.View(), e.state
	n.requests[c.unit][key] = r
	n.graph.watching.Go(func() {
		defer close(r.done)
		r.answer, r.err = fetchSameState(ctx, view, state, entries, l)
	})
	return r
}

// fetchSameState refuses newer objects than the watch shows, since other outputs are of the older
// ones. The watch's next change has the unit computed again.
func fetchSameState(ctx context.Context, view engine.View, state engine.State, entries []*table.Entry, l *list) (_ []*table.Entry, err error) {
	defer func() {
		if value := recover(); value != nil { // A transform runs here.
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	found, err := view.FetchAll(ctx, state, slices.Values(entries), l.query, l.options)
	if err != nil {
		return nil, err
	}
	fetched := slices.Collect(found)
	isAhead := func(e *table.Entry) bool {
		object, err := meta.Accessor(e.Value())
		// A transform may have dropped the version.
		return err == nil && object.GetResourceVersion() != "" && object.GetResourceVersion() != view.Codec.Metadata(state.Rows.Get(e.Key())).ResourceVersion
	}
	if len(fetched) < len(entries) && !l.options.SkipUnreadable || slices.ContainsFunc(fetched, isAhead) {
		return nil, errAhead
	}
	return fetched, nil
}

// await reports whether the answer has come.
func (r *request) await(ctx context.Context, deadline time.Time) bool {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-r.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	return notify.IsClosed(r.done)
}

// deadline starts the batch's patience with its first call.
func (b *batch) deadline() time.Time {
	if b.waitsUntil.IsZero() {
		b.waitsUntil = time.Now().Add(patience)
	}
	return b.waitsUntil
}

// goOnWithout has the request's answer start a round.
func (g *Graph) goOnWithout(r *request) {
	if !r.overdue {
		r.overdue = true
		g.watching.Go(func() {
			<-r.done
			notify.Wake(g.wake)
		})
	}
}

func (n *Node) endRequests(u unit) {
	for _, r := range n.requests[u] {
		r.cancel()
	}
	delete(n.requests, u)
}
