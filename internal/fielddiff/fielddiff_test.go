package fielddiff_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/kubestow/kubestow/internal/fielddiff"
)

func TestDiff(t *testing.T) {
	for _, test := range []struct{ before, after, want string }{
		{`{"a":{"b":[1]}}`, `{"a":{"b":[1]}}`, `[]`},
		{`{"a":1,"b":{"c":2}}`, `{"b":{"c":3},"d":{"e":4}}`, `[{a 1 <nil>} {b.c 2 3} {d.e <nil> 4}]`},
		{`{"l":[{"x":1},2]}`, `{"l":[{"x":2}]}`, `[{l[0].x 1 2} {l[1] 2 <nil>}]`},
		{`{"a":{"b":1}}`, `{"a":"text"}`, `[{a map[b:1] text}]`},
		{`{}`, `{"empty":{}}`, `[{empty <nil> map[]}]`},
		{`{"m":{}}`, `{"m":{"a.b/c\u001bd":1}}`, `[{m["a.b/c\x1bd"] <nil> 1}]`},
	} {
		var before, after map[string]any
		if json.Unmarshal([]byte(test.before), &before) != nil || json.Unmarshal([]byte(test.after), &after) != nil {
			t.Fatal("bad test")
		}
		if got := fmt.Sprint(fielddiff.Diff(before, after)); got != test.want {
			t.Errorf("%s → %s: got %s, want %s", test.before, test.after, got, test.want)
		}
	}
}
