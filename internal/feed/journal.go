package feed

import (
	"context"
	"errors"
	"sync"

	"github.com/kubestow/kubestow/internal/table"
)

// A Journal is a subscriber's backlog that exists whether or not anyone reads it,
// and that can say what its reader has yet to finish with. Saved together with the
// table, that lets the reader go on after a restart.
type Journal struct {
	wake   chan struct{}
	closed chan struct{}
	reader sync.Mutex

	mu       sync.Mutex
	backlog  backlog
	inFlight *Change
	finished uint64
	// doubtful has the keys from MayHaveSeen, until a change settles each.
	doubtful map[string]bool
}

// NewJournal returns an empty Journal with a backlog limit in bytes.
func NewJournal(limit int64) *Journal {
	return &Journal{wake: make(chan struct{}, 1), closed: make(chan struct{}), backlog: backlog{limit: limit}}
}

// MayHaveSeen says that the reader may have had a key's add before a crash. However
// long the backlog grows, the add that is repeated then does not cancel a delete.
func (j *Journal) MayHaveSeen(key string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.doubtful == nil {
		j.doubtful = map[string]bool{}
	}
	j.doubtful[key] = true
}

// settle reports whether a change's key was in doubt, which it is no longer.
func (j *Journal) settle(change *Change) bool {
	key := change.Subject().Key()
	was := j.doubtful[key]
	if delete(j.doubtful, key); len(j.doubtful) == 0 {
		j.doubtful = nil // A map never shrinks.
	}
	return was
}

// Push queues changes.
func (j *Journal) Push(changes []Change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, change := range changes {
		// Deletes that were queued within the limit are kept too, for the doubtful among them.
		j.backlog.keepDeletes = change.Kind == Deleted && j.settle(&change) || j.backlog.open == nil
		j.backlog.push(change)
	}
	signal(j.wake)
}

// Close ends Run.
func (j *Journal) Close() { close(j.closed) }

// ErrJournalBusy is returned by Run while another call is under way.
var ErrJournalBusy = errors.New("another loop is reading this watch's resumable changes")

// Run calls deliver with each change until it returns false, ctx ends or the
// Journal is closed. A change is finished with once deliver has returned.
func (j *Journal) Run(ctx context.Context, deliver func(Change) bool) error {
	if !j.reader.TryLock() {
		return ErrJournalBusy
	}
	defer j.reader.Unlock()
	for ctx.Err() == nil && !isClosed(j.closed) {
		change := j.next()
		if change == nil {
			select {
			case <-j.wake:
			case <-j.closed:
			case <-ctx.Done():
			}
			continue
		}
		more := deliver(*change)
		j.mu.Lock()
		j.inFlight = nil
		j.finished++
		j.mu.Unlock()
		if !more {
			break
		}
	}
	return nil
}

// next repeats a change whose delivery panicked.
func (j *Journal) next() *Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.inFlight == nil {
		if change, ok := j.backlog.pop(); ok {
			j.inFlight = &change
			j.settle(&change)
		}
	}
	return j.inFlight
}

// LastSeen returns, for each key with an unfinished change, the state that the
// reader saw last: nil where it knows of none. It also counts the finished changes.
func (j *Journal) LastSeen() (seen map[string]*table.Entry, finished uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	seen = map[string]*table.Entry{}
	note := func(change *Change) {
		// An object that comes and goes counts as seen. The reader may take its add and
		// crash, and a delete too many does less harm than one too few.
		key := change.Subject().Key()
		if last, noted := seen[key]; !noted || last == nil && change.Kind == Deleted {
			seen[key] = change.Old
		}
	}
	if j.inFlight != nil {
		note(j.inFlight)
	}
	for n := j.backlog.first; n != nil; n = n.next {
		note(&n.Change)
	}
	return seen, j.finished
}
