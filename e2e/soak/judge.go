package main

import (
	"errors"
	"fmt"
	"slices"
)

const (
	maxOverFresh = 1.5  // The last heap against that of a fresh sync.
	maxGrowth    = 1.15 // The late heap against the early one.
	// spareGoroutines allows for a connection or a passing subscriber that is closing.
	spareGoroutines = 4
)

// judge says whether memory and goroutines are flat. The first third of the run is
// warm-up, in which buffers and trees reach their working size. It needs three samples.
func judge(samples []sample, fresh sample) (summary string, err error) {
	third := len(samples) / 3
	early, late := median(samples[third:2*third]), median(samples[len(samples)-third:])
	for _, c := range []struct {
		name      string
		got, base sample
		limit     float64
	}{
		{"late against early", late, early, maxGrowth},
		{"last against a fresh sync", samples[len(samples)-1], fresh, maxOverFresh},
	} {
		ratio := float64(c.got.Heap) / float64(c.base.Heap)
		summary += fmt.Sprintf("%-26s heap %d / %d KiB = %.2f (limit %.2f), goroutines %d / %d\n",
			c.name+":", c.got.Heap>>10, c.base.Heap>>10, ratio, c.limit, c.got.Goroutines, c.base.Goroutines)
		if ratio > c.limit {
			err = errors.Join(err, fmt.Errorf("memory is not flat, %s", c.name))
		}
		if c.got.Goroutines > c.base.Goroutines+spareGoroutines {
			err = errors.Join(err, fmt.Errorf("goroutines are not flat, %s", c.name))
		}
	}
	return summary, err
}

func median(samples []sample) sample {
	var heaps []int64
	var goroutines []int
	for _, s := range samples {
		heaps, goroutines = append(heaps, s.Heap), append(goroutines, s.Goroutines)
	}
	slices.Sort(heaps)
	slices.Sort(goroutines)
	return sample{Heap: heaps[len(heaps)/2], Goroutines: goroutines[len(goroutines)/2]}
}
