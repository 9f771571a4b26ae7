package feed

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

// A follower applies changes, and fails on one that does not follow from its state.
type follower struct {
	t       *testing.T
	state   map[string]*table.Entry
	deleted int
}

func incarnation(e *table.Entry) any { return e.Decoded.Load().Value }

func (f *follower) apply(c Change) {
	key := c.Subject().Key()
	held := f.state[key]
	switch {
	case c.Kind == Added && held == nil, c.Kind == Updated && held == c.Old && incarnation(held) == incarnation(c.New):
		f.state[key] = c.New
	case c.Kind == Deleted && held != nil && incarnation(held) == incarnation(c.Old):
		delete(f.state, key)
		f.deleted++
	default:
		f.t.Fatalf("%+v does not follow from %v", c, held)
	}
}

func TestABacklogKeepsOrderAndEndsOnTheTablesState(t *testing.T) {
	const objects = 8
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		b := backlog{limit: 1 << r.IntN(20), keepDeletes: seed%2 == 0}
		builder, truth := new(table.Builder), map[string]*table.Entry{}
		subscriber := follower{t: t, state: map[string]*table.Entry{}}
		deleted, delivered := 0, 0
		take := func(most int) {
			for ; most > 0; most-- {
				if change, ok := b.pop(); ok {
					subscriber.apply(change)
					delivered++
				}
			}
		}
		const steps = 300
		for step := range steps {
			key := fmt.Sprint(r.IntN(objects))
			switch old := truth[key]; {
			case old == nil:
				truth[key] = builder.Plain(key, &scan.Header{}, step, 100)
				b.push(Change{Kind: Added, New: truth[key]})
			case r.IntN(3) == 0:
				delete(truth, key)
				deleted++
				b.push(Change{Kind: Deleted, Old: old})
			default:
				truth[key] = builder.Plain(key, &scan.Header{}, incarnation(old), 100)
				b.push(Change{Kind: Updated, Old: old, New: truth[key]})
			}
			// One delete for each object that was seen, and one change for each that lives.
			if most := 2 * objects; !b.keepDeletes && b.bytes > b.limit && b.length > most {
				t.Fatalf("seed %d: %d changes are queued past the limit", seed, b.length)
			}
			if r.IntN(10) == 0 {
				take(r.IntN(12))
			}
		}
		take(2 * steps)
		if !maps.Equal(subscriber.state, truth) || b.bytes != 0 || b.length != 0 || b.open != nil {
			t.Fatalf("seed %d: ended on %v, want %v; backlog %+v", seed, subscriber.state, truth, b)
		}
		if b.keepDeletes && subscriber.deleted != deleted {
			t.Fatalf("seed %d: saw %d of %d deletes", seed, subscriber.deleted, deleted)
		}
		if b.limit >= 1<<18 && delivered != steps {
			t.Fatalf("seed %d: within the limit, got %d of %d changes", seed, delivered, steps)
		}
	}
}
