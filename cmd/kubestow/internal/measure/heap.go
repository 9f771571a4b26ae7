package measure

import (
	"runtime"
	"runtime/debug"

	"github.com/kubestow/kubestow/internal/usage"
)

// quietly runs f on one processor, with no collections but its own. Small
// allocations share blocks, and this way they fall into the same ones each time.
func quietly(f func() error) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	return f()
}

// freedBy returns by how much drop shrinks the live heap. Unlike the growth on the
// way up, that leaves out what decoders cache for good.
func freedBy(drop func()) int64 {
	before := usage.LiveHeap()
	drop()
	return max(0, before-usage.LiveHeap())
}
