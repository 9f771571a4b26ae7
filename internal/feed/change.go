package feed

import "github.com/kubestow/kubestow/internal/table"

// A Kind is a kind of change.
type Kind uint8

// The kinds of change.
const (
	Added Kind = iota + 1
	Updated
	Deleted
	// Resynced repeats an object's present state, as both Old and New.
	Resynced
	// Released means that the object is no longer mirrored, and may well exist.
	Released
	// Listed is about no object. It says that some keys have no object, unless that has been
	// added by now. It is for a subscriber that remembers released objects.
	Listed
)

// A Change is one step in an object's history. Added has only New. Deleted and
// Released have only Old.
type Change struct {
	Old, New *table.Entry
	// Covers is set for Listed, and tells whether an object has one of those keys.
	Covers func(*table.Entry) bool
	Kind   Kind
	// Initial marks a state that is new to this process and not to the cluster: at the
	// start of a subscription, or with a late namespace or a gained shard.
	Initial bool
	// Inferred marks a delete that the server did not report. Old is then the last
	// known state and not the final one.
	Inferred bool
	// Recreated marks an inferred delete whose name has passed to a new object.
	Recreated bool
	// Merged marks a change that stands for several.
	Merged bool
	// MetadataOnly says that the object has been cut down to its metadata.
	MetadataOnly bool
}

// Subject returns the newest entry in the change.
func (c *Change) Subject() *table.Entry {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// SmallObject is the size up to which an object is not worth cutting down.
const SmallObject = 1 << 10

// CutDown returns the metadata of an object that keeps size bytes alive, or nil unless
// that saves much.
func CutDown(e *table.Entry, size int64, metadataOf func(*table.Entry) *table.Entry) *table.Entry {
	if size <= SmallObject {
		return nil
	}
	if metadata := metadataOf(e); metadata != nil && int64(metadata.Size()) < size/2 {
		return metadata
	}
	return nil
}
