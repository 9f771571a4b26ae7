package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/kubestow/kubestow"
)

type pace string

const (
	fast    pace = "fast"
	slow    pace = "slow"
	blocked pace = "blocked"
)

// A loop runs a subscriber.
type loop struct {
	*subscriber
	pace     pace
	mu       sync.Mutex // Guards the subscriber's events.
	cancel   context.CancelFunc
	released chan struct{} // Closed to make it fast.
	ended    chan struct{}
}

func (l *loop) delivered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.events)
}

func (l *loop) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

func (l *loop) dawdle(ctx context.Context, pace pace) {
	if pace == fast {
		return
	}
	var done <-chan time.Time
	if pace == slow {
		done = time.After(3 * time.Second)
	}
	select {
	case <-done:
	case <-l.released:
	case <-ctx.Done():
	}
}

func (r *run[T, P]) join(pace pace) {
	s := &subscriber{name: fmt.Sprint(pace, "-", len(r.history.subscribers)), joined: time.Now()}
	if len(r.loops) > 0 && r.oneIn(3) {
		s.resync = pick(r.cluster, 50*time.Second, 130*time.Second)
	}
	r.note("a "+string(pace)+" subscriber joins", s.name, s.resync)
	ctx, cancel := context.WithCancel(r.t.Context())
	l := &loop{subscriber: s, pace: pace, cancel: cancel, released: make(chan struct{}), ended: make(chan struct{})}
	r.history.subscribers, r.loops = append(r.history.subscribers, s), append(r.loops, l)
	go func() {
		defer close(l.ended)
		for change := range r.mirror.Changes(ctx, kubestow.Named(s.name), kubestow.ResyncEvery(s.resync)) {
			e := r.eventOf(change)
			l.mu.Lock()
			l.events = append(l.events, e)
			l.mu.Unlock()
			l.dawdle(ctx, pace)
		}
	}()
	if len(r.loops) == 1 {
		synctest.Wait() // The others are compared with the first, so it must miss nothing.
	}
}

func (r *run[T, P]) eventOf(change kubestow.Change[T]) event {
	e := event{
		change: change.Type, key: change.Latest().Key().String(),
		initial: change.Initial, inferred: change.Inferred, at: time.Now(),
	}
	if !change.Old.IsZero() {
		e.old = describe(P(change.Old.Shared()))
	}
	if !change.New.IsZero() {
		e.new = describe(P(change.New.Object()))
	}
	if change.Type == kubestow.Updated {
		if snapshot, err := r.mirror.Snapshot(ended()); err == nil {
			e.table = r.get(snapshot, e.key).object
		}
	}
	return e
}

func (r *run[T, P]) leave() {
	if len(r.loops) < 2 {
		return
	}
	synctest.Wait()
	r.noteStatus()
	i := 1 + r.random.IntN(len(r.loops)-1)
	l := r.loops[i]
	r.note("a subscriber leaves", l.name)
	r.loops = slices.Delete(r.loops, i, i+1)
	l.cancel()
	synctest.Wait()
	if !l.hasEnded() {
		r.t.Errorf("%s: %s outlives its context", tidy, l.name)
	}
}

func (r *run[T, P]) releaseAll() {
	for _, l := range r.loops {
		close(l.released)
		l.pace = fast
	}
}

// noteStatus records what only the cache's status can tell.
func (r *run[T, P]) noteStatus() {
	status := r.mirror.Status()
	for _, s := range status.Subscribers {
		for _, l := range r.loops {
			l.coalesced = l.coalesced || l.name == s.Name && s.Coalesced > 0
		}
	}
	for cause := range status.Relists {
		r.did["relist: "+string(cause)] = true
	}
	for cause := range status.Errors {
		r.did["error: "+string(cause)] = true
	}
}
