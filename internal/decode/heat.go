package decode

import (
	"time"

	"github.com/kubestow/kubestow/internal/table"
)

// An entry's Heat word holds, from the top: whether the table has dropped the
// entry, its streak of decodes, and the tick of the last one.
const (
	retiredBit  = 1 << 31
	streakShift = 28
	tickMask    = 1<<streakShift - 1
	tick        = 250 * time.Millisecond

	// A decode for a read continues a streak if it follows the last within streakGap.
	streakGap = 5 * time.Second
	// hotStreak is the streak that keeps an object decoded.
	hotStreak = 3
)

// warm records a decode for a read, and returns the entry's streak.
func warm(e *table.Entry, sinceStart time.Duration) uint32 {
	now := uint32(sinceStart/tick) & tickMask
	for {
		old := e.Heat.Load()
		streak := old &^ retiredBit >> streakShift
		if (now-old)&tickMask > uint32(streakGap/tick) {
			streak = 0
		}
		streak = min(streak+1, hotStreak)
		if e.Heat.CompareAndSwap(old, old&retiredBit|streak<<streakShift|now) {
			return streak
		}
	}
}

// IsRetired reports whether the table has dropped an entry.
func IsRetired(e *table.Entry) bool { return e.Heat.Load()&retiredBit != 0 }
