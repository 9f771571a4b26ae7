// Package shard divides namespaces among shards by hash.
package shard

import (
	"fmt"
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/sharding"
)

// A Layout says which shard each namespace is in. All replicas must use the same.
type Layout struct {
	Count int
	// Ranged makes each shard one range of the server's own hash, so that a server
	// that honours shardSelector can filter. That hash puts names that differ only
	// in their last two characters close together, so it is mixed otherwise.
	Ranged bool
}

// Of returns the shard of a namespace.
func (l Layout) Of(namespace string) int {
	hash := uint64(14695981039346656037) // FNV-1a, without hash/fnv's allocations.
	for i := range len(namespace) {
		hash = (hash ^ uint64(namespace[i])) * 1099511628211
	}
	if !l.Ranged {
		hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
		hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	}
	shard, _ := bits.Mul64(hash, uint64(l.Count))
	return int(shard)
}

// start returns the lowest hash in a shard, as the server spells it.
func (l Layout) start(shard int) string {
	if shard == l.Count {
		return "0x10000000000000000"
	}
	hash, remainder := bits.Div64(uint64(shard), 0, uint64(l.Count))
	return fmt.Sprintf("0x%016x", hash+min(remainder, 1))
}

// A Share is a set of shards, and never changes. A nil Share has every namespace.
type Share struct {
	layout Layout
	shards []int // In order.
	// step counts the Shares before this one. gained has the step at which each shard came.
	step   uint64
	gained map[int]uint64
}

// NewShare returns the Share of these shards, which must be in the layout.
func NewShare(layout Layout, shards ...int) *Share {
	return &Share{layout: layout, shards: slices.Compact(slices.Sorted(slices.Values(shards)))}
}

// After returns s as the Share that follows previous. A shard that leaves such a run
// of Shares and returns counts as another, since it had another owner in between.
func (s *Share) After(previous *Share) *Share {
	next := &Share{layout: s.layout, shards: s.shards, step: previous.step + 1, gained: map[int]uint64{}}
	for _, shard := range s.shards {
		if next.gained[shard] = next.step; slices.Contains(previous.shards, shard) {
			next.gained[shard] = previous.gained[shard]
		}
	}
	return next
}

// Has reports whether a namespace is in the Share. The empty one stands for all.
func (s *Share) Has(namespace string) bool {
	switch {
	case s == nil:
		return true
	case len(s.shards) == 0:
		return false
	case namespace == "":
		return len(s.shards) == s.layout.Count
	}
	_, found := slices.BinarySearch(s.shards, s.layout.Of(namespace))
	return found
}

// IsEmpty reports whether the Share has no namespace.
func (s *Share) IsEmpty() bool { return s != nil && len(s.shards) == 0 }

// Includes reports whether s has every shard of other.
func (s *Share) Includes(other *Share) bool {
	return s == nil || other != nil && len(other.Intersect(s).shards) == len(other.shards)
}

// Intersect returns the shards of s that other has too.
func (s *Share) Intersect(other *Share) *Share {
	switch {
	case s == nil:
		return other
	case other == nil || s == other:
		return s
	}
	both := *s
	both.shards = slices.DeleteFunc(slices.Clone(s.shards), func(shard int) bool {
		return s.layout != other.layout || !slices.Contains(other.shards, shard) || s.gained[shard] != other.gained[shard]
	})
	return &both
}

// Selector returns a shardSelector that matches at least the Share, or "".
func (s *Share) Selector() string {
	if s == nil || !s.layout.Ranged {
		return ""
	}
	const key = "object.metadata.namespace"
	var ranges []sharding.ShardRangeRequirement
	for i, shard := range s.shards {
		if i == 0 || s.shards[i-1] != shard-1 {
			ranges = append(ranges, sharding.ShardRangeRequirement{Key: key, Start: s.layout.start(shard)})
		}
		ranges[len(ranges)-1].End = s.layout.start(shard + 1)
	}
	if len(ranges) == 0 {
		// No selector matches nothing, so this is the nearest.
		ranges = append(ranges, sharding.ShardRangeRequirement{Key: key, Start: "0x0000000000000000", End: "0x0000000000000001"})
	}
	return sharding.NewSelector(ranges...).String()
}
