package engine

import (
	"github.com/kubestow/kubestow/internal/pack"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

// maxLoggedBytes bounds a file's log of adds. Past it, a save takes its place.
const maxLoggedBytes = 16 << 20

// RecordAdd must come before the Journal's reader is given an add. Were the object in
// no file, then after a crash no list could tell that it has gone.
func (t *Table) RecordAdd(e *table.Entry) {
	if s := t.Current().coverage.find(e.Namespace()); s != nil && s.saver != nil && e.IsPacked() {
		s.saver.recordAdd(e)
	}
}

func (v *saver) recordAdd(e *table.Entry) {
	v.writing.Lock()
	defer v.writing.Unlock()
	if _, inFile := v.behind[e.Key()]; inFile || v.closed || v.status().SaveErr != nil {
		return
	}
	// The log of an earlier process may end in half a record, so it is never added to.
	if v.written == (progress{}) || v.logged > maxLoggedBytes {
		v.saveLocked()
		return
	}
	size, err := v.file.LogAdd(e.Blob())
	v.logged += size
	v.record(err)
}

// loadAdds takes the objects whose add the reader may have had since the save.
func (l *savedList) loadAdds() error {
	objects, err := l.saver.file.LoggedAdds()
	if err != nil {
		return err
	}
	var (
		scratch pack.Scratch
		header  scan.Header
	)
	for _, object := range objects {
		e, err := l.adopt(object, scratch.Expand(object), &header)
		if err != nil {
			return err
		}
		l.added = append(l.added, e)
		l.table.journal.MayHaveSeen(e.Key())
	}
	return nil
}

// repeatAdds does for the logged adds what a watch would have done, so that the list
// that follows finds those that have gone.
func (l *savedList) repeatAdds() {
	for _, e := range l.added {
		if l.position.seen[e.Key()] == nil {
			l.position.advance(l.table, e.Key(), e)
		}
	}
}
