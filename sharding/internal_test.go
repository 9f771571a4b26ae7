package sharding

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubestow/kubestow/internal/shard"
)

func TestAssignmentIsEvenMinimalAndSteady(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := []string{"a", "b", "c", "d", "e"}[:rapid.IntRange(1, 5).Draw(t, "members")]
		holders := rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "c", "d", "e", "dead"}), 1, 30).Draw(t, "holders")
		owners := assign(members, holders)

		had, gets, kept := map[string]int{}, map[string]int{}, 0
		for number, owner := range owners {
			had[holders[number]]++
			if gets[owner]++; owner == holders[number] {
				kept++
			}
		}
		even, couldKeep, over, total := len(holders)/len(members), 0, 0, 0
		for _, member := range members {
			if total += gets[member]; gets[member] != even && gets[member] != even+1 {
				t.Fatalf("uneven: %v", owners)
			}
			if couldKeep += min(had[member], even); had[member] > even {
				over++
			}
		}
		if couldKeep += min(over, len(holders)%len(members)); kept != couldKeep || total != len(holders) {
			t.Fatalf("%v keeps %d shards in place, and could keep %d", owners, kept, couldKeep)
		}

		for range 2 * len(holders) {
			if number := rapid.IntRange(0, len(holders)-1).Draw(t, "move"); holders[number] == "" {
				holders[number] = owners[number]
			} else if holders[number] != owners[number] {
				holders[number] = ""
			}
			if again := assign(members, holders); !slices.Equal(again, owners) {
				t.Fatalf("at %q the plan went from %v to %v", holders, owners, again)
			}
		}
	})
}

// A process that wakes from a pause finds its deadline passed, with no timer fired.
func TestWakingPastTheDeadline(t *testing.T) {
	key := types.NamespacedName{Name: "key"}
	for name, notices := range map[string]func(*Coordinator, context.Context) bool{
		"Admit": func(c *Coordinator, _ context.Context) bool {
			_, _, ok := c.Admit(t.Context(), key)
			return !ok
		},
		"Err":   func(_ *Coordinator, work context.Context) bool { return work.Err() != nil },
		"Cause": func(_ *Coordinator, work context.Context) bool { return errors.Is(context.Cause(work), ErrShardLost) },
		"Done": func(_ *Coordinator, work context.Context) bool {
			select {
			case <-work.Done():
				return true
			default:
				return false
			}
		},
		"a late renewal": func(c *Coordinator, work context.Context) bool {
			c.terms[0].extend(time.Now().Add(time.Hour))
			return work.Err() != nil
		},
	} {
		held := &term{open: true}
		held.ctx, held.end = context.WithCancelCause(t.Context())
		held.deadline.Store(new(time.Now().Add(time.Hour)))
		c := &Coordinator{layout: shard.Layout{Count: 1}, terms: map[int]*term{0: held}}
		work, done, ok := c.Admit(t.Context(), key)
		if !ok || work.Err() != nil {
			t.Fatal("a held key was refused")
		}
		held.deadline.Store(new(time.Now().Add(-time.Second)))
		if !notices(c, work) {
			t.Errorf("%s went on past the deadline", name)
		}
		done()
	}
}
