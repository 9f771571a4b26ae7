package follow

import (
	"strings"
	"testing"
)

func TestTextShowsWhereLongValuesDifferAndEscapesControls(t *testing.T) {
	long := strings.Repeat("x", 500)
	object := map[string]any{"metadata": map[string]any{"name": "a\x1b[2J"}}
	e := event{Type: "MODIFIED", Object: object, Changes: changedFields(
		map[string]any{"long": long + "1", "gone": true},
		map[string]any{"long": long + "2", "new\a": []any{"\x1b\u009b\u202e\n"}},
	)}
	want := `00:00:00  MODIFIED  a\x1b[2J
    gone: true → (none)
    long: …xxxxxxxxxxxxxxxxxxxx1" → …xxxxxxxxxxxxxxxxxxxx2"
    ["new\a"]: (none) → ["\u001b\u009b\u202e\n"]
`
	if got, err := e.text(); string(got) != want || err != nil {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}
