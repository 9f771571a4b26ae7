package mirror

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/internal/wire"
)

const (
	// sampleSize is the number of objects by which a saved state is checked.
	sampleSize = 20
	// maxCatchUpWatches bounds the short watches that may bring a saved state up to date.
	maxCatchUpWatches = 10
)

// A Saved is a state from an earlier run. Brought up to date, it stands in for the
// first list.
type Saved interface {
	List
	Version() string
	// Apply takes an event that followed the saved version.
	Apply(*wire.Event)
	// Contradicts reports whether sample has an object from before the saved version
	// that the state lacks.
	Contradicts(sample List) bool
	// CanMatch reports whether each event, and each object in sample, was readable.
	CanMatch(sample List) bool
	// Matches compares the state with a list's first page, or with all of it.
	Matches(sample List, whole bool) bool
	// Expire says that the state cannot be brought up to date, but is of this
	// cluster. The first list is then compared with it.
	Expire(reason error)
	// Discard says that the state must not be used at all.
	Discard(reason error)
}

var errUnlikeServer = errors.New("it differs from the server, which is another cluster or has been restored")

// fetchSaved brings the saved state up to the server's version. It returns nil, and
// no error, where a list is needed after all.
func (m *Mirror) fetchSaved(ctx context.Context, options metav1.ListOptions) (*fetched, error) {
	saved := m.saved
	// This also proves the right to list, before anything saved is served.
	sample := m.config.Sink.BeginList(&options)
	page, err := m.firstPage(ctx, options, sampleSize, sample.Add)
	if err != nil {
		return nil, err
	}
	m.saved = nil
	present := page.ResourceVersion
	if IsBefore(present, saved.Version()) {
		saved.Discard(fmt.Errorf("its version %s is ahead of the server's %s", saved.Version(), present))
		return nil, nil
	}
	if saved.Contradicts(sample) {
		saved.Discard(errUnlikeServer)
		return nil, nil
	}
	if err := m.catchUp(ctx, options, saved, present); err != nil {
		saved.Expire(err)
		return nil, nil
	}
	if !saved.CanMatch(sample) {
		saved.Expire(errors.New("an object is unreadable"))
		return nil, nil
	}
	if !saved.Matches(sample, page.Continue == "") {
		saved.Discard(errUnlikeServer)
		return nil, nil
	}
	return &fetched{List: saved, version: present, saved: true}, nil
}

// catchUp applies the events up to target, and none beyond it.
func (m *Mirror) catchUp(ctx context.Context, options metav1.ListOptions, saved Saved, target string) error {
	version := saved.Version()
	if !isComparable(version) || !isComparable(target) {
		return errors.New("it has no version to resume from")
	}
	request := watchOptions(options)
	request.TimeoutSeconds, request.AllowWatchBookmarks = new(int64(hurriedSeconds)), true
	for attempt := 0; version != target; attempt++ {
		if attempt == maxCatchUpWatches || version == request.ResourceVersion {
			return errors.New("no watch reached the server's version")
		}
		request.ResourceVersion = version
		w, err := m.open(ctx, request)
		if err != nil {
			return err
		}
		version, err = replay(w, saved, version, target)
		w.close()
		if isStatus(err) {
			return err
		}
	}
	return nil
}

func replay(w *openWatch, saved Saved, version, target string) (reached string, err error) {
	for version != target {
		event, err := w.next()
		if err != nil {
			return version, err
		}
		next := string(event.Version)
		if IsBefore(target, next) {
			return target, nil
		}
		if IsBefore(version, next) {
			if version = next; event.Type != watch.Bookmark {
				saved.Apply(event)
			}
		}
	}
	return version, nil
}
