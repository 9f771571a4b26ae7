package reflector

import (
	"errors"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/wire"
)

// witnessTimeout is how long a server has to repeat the witness.
const witnessTimeout = 3 * time.Second

var errOtherHistory = errors.New("the server's history is not the one that was watched")

// A witness is the newest change that is known. A watch from just before it gets it
// again, unless the server has been restored to another history or has forgotten it.
type witness struct {
	revision uint64 // Zero if there is none.
	hash     uint64 // Of the first object with that version.
	// shared is set once a second event has had the version, and deleted if one was a delete.
	shared, deleted bool
}

func (w *witness) consider(object *wire.Object) {
	switch revision, err := strconv.ParseUint(string(object.Version), 10, 64); {
	case err != nil:
	case revision == w.revision:
		w.shared = true
	case revision > w.revision:
		*w = witness{revision: revision, hash: hashOf(object)}
	}
}

func (w *witness) version() string { return strconv.FormatUint(w.revision, 10) }

// hashOf leaves out the kind and apiVersion, which JSON has in a watch and not in a list.
func hashOf(object *wire.Object) uint64 {
	if scan.IsJSON(object.Raw) {
		return xxhash.Sum64(scan.AfterKind(object.Raw))
	}
	return xxhash.Sum64(object.Raw)
}

// deletes are a run of them. The same object can well be deleted at the same version of
// another history, so after an outage the whole run is checked, with the change before it.
type deletes struct {
	after witness
	sum   uint64 // Of the hashes of the first object of each version.
}

// history is what a Reflector knows of the changes that led to its version.
type history struct {
	witness     witness
	deletes     deletes // Those that led up to the witness, if that is a delete too.
	listVersion string
	empty       bool // Whether there has been no object since the list.

	// broke is set from a break until the history has been checked, and outage as well if
	// the server was away meanwhile, which a restore takes.
	broke, outage bool
	// tooOld is the latest start of an overlap that the server has refused.
	tooOld string

	// What has been learned of the server. A failed check may only mean that it does not
	// repeat events, so checksFail is set from then until it has repeated one.
	checksFail bool
	replays    bool // Its watches send old versions.
	listsLag   bool // Its lists' versions may be behind its events'.
}

func (h *history) listed(list *fetched) {
	// That a relist changed nothing would prove no lag. A restore may leave a resource as it was.
	h.listsLag = h.listsLag || IsBefore(list.version, list.newest.version())
	h.witness, h.listVersion, h.empty = list.newest, list.version, list.objects == 0 && !list.saved
	h.broke, h.outage, h.tooOld = false, false, ""
}

func (h *history) applied(event *wire.Event) {
	if event.Type == watch.Bookmark {
		return
	}
	previous := h.witness
	switch h.witness.consider(&event.Object); {
	case h.witness.revision == previous.revision:
	case previous.deleted:
		h.deletes.sum += previous.hash
	default:
		h.deletes = deletes{after: previous}
	}
	h.witness.deleted = h.witness.deleted || event.Type == watch.Deleted
	h.empty = false
}

// oldest returns the lowest version that a list may have, unless the server was restored.
func (h *history) oldest(version string) string {
	if h.listsLag || h.replays {
		return h.listVersion
	}
	return version
}

// An overlap is the start of a watch that was opened from before the Reflector's version.
type overlap struct {
	from, until string
	// checking is set while the witness must come next, and checked once it has come.
	checking, checked bool
	// run is what has come so far of the deletes that are checked first. It is nil if none are.
	run  *deletes
	last string // The version of the latest of those.
}

// overlap says where to resume so as to check the history, or else not to miss the rest of
// a version that several events share. With always set it starts early in any case.
func (h *history) overlap(version string, always bool) overlap {
	allows := func(from string) bool { return from != "" && (h.tooOld == "" || IsBefore(h.tooOld, from)) }
	switch witnessed := h.witness.version(); {
	case h.replays || !IsComparable(version):
	case h.outage && h.witness.deleted:
		if from := before(h.deletes.after.version()); allows(from) {
			return overlap{from: from, until: version, checking: !h.checksFail, run: new(deletes)}
		}
	case (h.broke || h.checksFail) && !IsBefore(version, witnessed) && allows(before(witnessed)):
		return overlap{from: before(witnessed), until: version, checking: !h.checksFail}
	case (always || h.mayBeCut(version)) && allows(before(version)):
		return overlap{from: before(version), until: version}
	}
	return overlap{}
}

// mayBeCut reports whether more events may share a version. An API server writes one
// object at a time, but etcd deletes all the keys of a lease at once.
func (h *history) mayBeCut(version string) bool {
	w := &h.witness
	return (w.deleted || w.shared) && w.version() == version && version != h.listVersion
}

// admit reports whether an event of an overlapping watch is to be applied.
func (h *history) admit(o *overlap, event *wire.Event) (bool, error) {
	version, isBookmark := string(event.Version), event.Type == watch.Bookmark
	isWitness := !isBookmark && version == h.witness.version() && hashOf(&event.Object) == h.witness.hash
	switch {
	case isBookmark && !IsBefore(o.from, version):
		return false, nil
	case !IsBefore(o.from, version): // The server ignores where a watch is to start.
		h.replays, h.broke, *o = true, false, overlap{}
		return true, nil
	case o.run != nil && !isBookmark && IsBefore(version, h.witness.version()):
		h.recount(o, &event.Object)
		return false, nil
	case o.run != nil && (o.run.after.hash != h.deletes.after.hash || o.run.sum != h.deletes.sum):
		return false, errOtherHistory
	case isWitness && !o.checked:
		o.checking, o.checked, o.run = false, true, nil
		h.broke, h.outage, h.checksFail = false, false, false
		return false, nil
	case o.checking:
		return false, errOtherHistory
	case isBookmark:
		return true, nil
	case IsBefore(o.until, version):
		*o = overlap{}
		return true, nil
	case !IsBefore(h.listVersion, version):
		return false, nil
	case o.checked && version != h.witness.version():
		return false, errOtherHistory // No watch brought this one when its time was.
	case version != o.until:
		return false, nil
	}
	if event.Type == watch.Modified {
		event.Type = watch.Added // The Sink compares those with what it holds.
	}
	return true, nil
}

// recount adds an event to the overlap's run, as applied would have.
func (h *history) recount(o *overlap, object *wire.Object) {
	switch version := string(object.Version); {
	case o.last == "":
		o.run.after.consider(object)
	case version != o.last && IsBefore(h.listVersion, version):
		o.run.sum += hashOf(object)
	}
	o.last = string(object.Version)
}

// before returns the version just before one, or "" if none can be watched from.
func before(version string) string {
	if n, err := strconv.ParseUint(version, 10, 64); err == nil && n > 1 && IsComparable(version) {
		return strconv.FormatUint(n-1, 10)
	}
	return ""
}
