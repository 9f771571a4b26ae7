package feed

import (
	"maps"
	"slices"
	"testing"

	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

func entryOf(key string) *table.Entry {
	return new(table.Builder).Plain(key, new(scan.Header), key, 1)
}

func TestLastSeenIsWhereTheReaderStands(t *testing.T) {
	old, current := entryOf("x"), entryOf("x")
	for name, test := range map[string]struct {
		changes []Change
		want    *table.Entry
	}{
		"added":             {[]Change{{Kind: Added, New: current}}, nil},
		"added and updated": {[]Change{{Kind: Added, New: old}, {Kind: Updated, Old: old, New: current}}, nil},
		"added and deleted": {[]Change{{Kind: Added, New: old}, {Kind: Deleted, Old: current}}, current},
		"updated and gone":  {[]Change{{Kind: Updated, Old: old, New: current}, {Kind: Deleted, Old: current}}, old},
		"deleted and added": {[]Change{{Kind: Deleted, Old: old}, {Kind: Added, New: current}}, old},
	} {
		t.Run(name, func(t *testing.T) {
			j := NewJournal(DefaultBacklogLimit)
			j.Push(test.changes)
			expect := func(when string, want map[string]*table.Entry, wantFinished int) {
				if seen, finished := j.LastSeen(); !maps.Equal(seen, want) || finished != uint64(wantFinished) {
					t.Errorf("%s: %v with %d finished, want %v with %d", when, seen, finished, want, wantFinished)
				}
			}
			behind, left := map[string]*table.Entry{"x": test.want}, len(test.changes)
			expect("before the loop", behind, 0)
			_ = j.Run(t.Context(), func(Change) bool {
				if left == len(test.changes) {
					expect("during the first change", behind, 0)
				}
				left--
				return left > 0
			})
			expect("after the loop", nil, len(test.changes))
		})
	}
}

func TestAFullJournalKeepsTheDeleteOfWhatTheReaderMayHaveSeen(t *testing.T) {
	const limit = 4 << 10
	j := NewJournal(limit)
	comeAndGo := func(key string) {
		j.Push([]Change{{Kind: Added, New: entryOf(key)}, {Kind: Deleted, Old: entryOf(key)}})
	}
	j.MayHaveSeen("early")
	j.MayHaveSeen("late")
	comeAndGo("early")
	for range limit {
		comeAndGo("brief")
	}
	if comeAndGo("late"); j.backlog.bytes > 2*limit {
		t.Errorf("the backlog has grown to %d bytes", j.backlog.bytes)
	}
	var deleted []string
	for change, ok := j.backlog.pop(); ok; change, ok = j.backlog.pop() {
		if key := change.Subject().Key(); change.Kind == Deleted && key != "brief" {
			deleted = append(deleted, key)
		}
	}
	if !slices.Equal(deleted, []string{"early", "late"}) {
		t.Errorf("it reports the deletes of %q", deleted)
	}
}
