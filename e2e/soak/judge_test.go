package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	for _, test := range []struct {
		name       string
		heaps      []int64
		goroutines int // Gained in each round.
		want       string
	}{
		{"flat after warming up", []int64{100, 110, 120, 121, 119, 120}, 0, "<nil>"},
		{"a steady leak", []int64{90, 100, 110, 120, 130, 140}, 0, "memory is not flat, late against early"},
		{"flat but bloated", []int64{200, 200, 200, 200, 200, 200}, 0, "memory is not flat, last against a fresh sync"},
		{"leaking goroutines", []int64{100, 100, 100, 100, 100, 100}, 1, "goroutines are not flat"},
	} {
		var samples []sample
		for i, heap := range test.heaps {
			samples = append(samples, sample{Heap: heap, Goroutines: 10 + i*test.goroutines})
		}
		if _, err := judge(samples, sample{Heap: 100, Goroutines: 10}); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %s", test.name, err, test.want)
		}
	}
}
