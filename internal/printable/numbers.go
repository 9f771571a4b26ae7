package printable

import (
	"math"
	"strconv"
)

// Bytes returns a size to three figures, such as "21.3 MiB".
func Bytes(bytes float64) string { return scaled(bytes, 1024, "B", "KiB", "MiB", "GiB") }

// Seconds returns a time to three figures, such as "1.50 ms".
func Seconds(seconds float64) string { return scaled(seconds*1e9, 1000, "ns", "µs", "ms", "s") }

func scaled(value, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(value) >= 999.5 {
		value, units = value/step, units[1:]
	}
	return Number(value) + " " + units[0]
}

// Number returns a number to three figures, or all of those before its point.
func Number(value float64) string {
	decimals := 0
	switch size := math.Abs(value); {
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// Count returns a count with commas, such as "10,000".
func Count(count int) string {
	text := strconv.Itoa(count)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}
