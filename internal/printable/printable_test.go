package printable_test

import (
	"testing"

	"github.com/kubestow/kubestow/internal/printable"
)

func TestNumbers(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{printable.Bytes(550), "550 B"},
		{printable.Bytes(1000), "0.98 KiB"},
		{printable.Bytes(-21.34 * (1 << 20)), "-21.3 MiB"},
		{printable.Seconds(0.0015), "1.50 ms"},
		{printable.Seconds(0.9996), "1.00 s"},
		{printable.Seconds(1234), "1234 s"},
		{printable.Number(9.996), "10.0"},
		{printable.Count(999), "999"},
		{printable.Count(1_000_000), "1,000,000"},
		{printable.Count(-100_000), "-100,000"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
