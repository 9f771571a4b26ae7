package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	s := suite{expected: 2, exceptions: map[string]string{"private": "It reads a private field."}}
	a, b := outcome{name: "a", passed: true}, outcome{name: "b", passed: true}
	for name, c := range map[string]struct {
		outcomes []outcome
		want     string
	}{
		"all pass":            {[]outcome{a, b}, "<nil>"},
		"an exception fails":  {[]outcome{a, b, {name: "private"}}, "<nil>"},
		"an exception passes": {[]outcome{a, b, {name: "private", passed: true}}, "take it off the list"},
		"another fails":       {[]outcome{a, b, {name: "c", output: "why"}}, "c failed:\nwhy"},
		"too few ran":         {[]outcome{a}, "1 tests passed, and 2 were expected"},
	} {
		if got := fmt.Sprint(s.judge(c.outcomes, io.Discard)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
