// Package table writes the benchmarks' results as Markdown.
package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubestow/kubestow/internal/printable"
)

// Markdown returns a table whose first line is its head, padded to read well in a
// terminal too. The lines must be of one length.
func Markdown(lines [][]string) string {
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for column := range widths {
		for _, line := range lines {
			widths[column] = max(widths[column], len([]rune(line[column])))
		}
		rule[column] = strings.Repeat("-", widths[column])
	}
	text := new(strings.Builder)
	for _, line := range slices.Concat(lines[:1], [][]string{rule}, lines[1:]) {
		for column, content := range line {
			fmt.Fprintf(text, "| %-*s ", widths[column], content)
		}
		text.WriteString("|\n")
	}
	return text.String()
}

// Ratio compares our figure with the peer's. It is empty unless both are positive.
func Ratio(peer, ours float64) string {
	switch {
	case peer <= 0 || ours <= 0:
		return ""
	case ours > peer:
		return printable.Number(ours/peer) + "× as much"
	default:
		return printable.Number(peer/ours) + "× less"
	}
}

// MedianOf returns the median of one figure of some rounds.
func MedianOf[T any](rounds []T, figure func(T) float64) float64 {
	values := make([]float64, len(rounds))
	for i, round := range rounds {
		values[i] = figure(round)
	}
	return Median(values)
}

// Median returns the middle of some rounds' figures, or 0 if there are none.
func Median(rounds []float64) float64 {
	sorted := slices.Sorted(slices.Values(rounds))
	if len(sorted) == 0 {
		return 0
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
