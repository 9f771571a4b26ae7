// Package usage measures what the calling process consumes: CPU time, live heap
// and resident memory. The figures cover the whole process, so whatever is
// measured should have one to itself.
package usage

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A Meter measures growth from a baseline.
type Meter struct {
	started   time.Time
	cpu       time.Duration
	heap, rss int64
}

// Start returns free memory to the system and takes the baseline.
//
// Only Linux can reset the high-water mark of resident memory. Elsewhere an
// earlier peak hides growth up to its height, so start before doing much.
func Start() (*Meter, error) {
	heap := LiveHeap()
	debug.FreeOSMemory()
	resetPeakRSS()
	rss, err := peakRSS()
	if err != nil {
		return nil, fmt.Errorf("reading the peak of resident memory: %w", err)
	}
	return &Meter{heap: heap, rss: rss, cpu: CPU(), started: time.Now()}, nil
}

// Elapsed returns the wall time since the baseline.
func (m *Meter) Elapsed() time.Duration { return time.Since(m.started) }

// CPU returns the CPU time since the baseline.
func (m *Meter) CPU() time.Duration { return CPU() - m.cpu }

// Heap returns the growth of [LiveHeap] in bytes. That costs time, so read the
// other figures first.
func (m *Meter) Heap() int64 { return LiveHeap() - m.heap }

// HeapInUse is Heap for a busy process. It collects once, so it also counts
// what pools hold and what was allocated during that collection.
func (m *Meter) HeapInUse() int64 { return collect() - m.heap }

// PeakRSS returns the growth of the high-water mark of resident memory in bytes.
func (m *Meter) PeakRSS() (int64, error) {
	peak, err := peakRSS()
	if err != nil {
		return 0, fmt.Errorf("reading the peak of resident memory: %w", err)
	}
	return peak - m.rss, nil
}

// LiveHeap collects garbage and returns the bytes of the objects that survive.
func LiveHeap() int64 {
	runtime.GC() // A sync.Pool lets go at the second collection.
	return collect()
}

func collect() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
