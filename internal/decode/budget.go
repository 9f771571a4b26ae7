package decode

import "sync/atomic"

// A Budget caps the decoded bytes that a set of Caches hold together. A nil
// Budget has no cap.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

func (b *Budget) take(size int) bool {
	if b == nil {
		return true
	}
	for {
		used := b.used.Load()
		if used+int64(size) > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(size)) {
			return true
		}
	}
}

func (b *Budget) give(size int) {
	if b != nil {
		b.used.Add(-int64(size))
	}
}
