package follow

import (
	"bytes"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/printable"
)

// A value is cut to maxValue characters, from leadIn before its first difference.
const maxValue, leadIn = 100, 20

// text returns a line for the object, and one for each field that changed.
func (e *event) text() ([]byte, error) {
	what := string(e.Type)
	if e.Initial {
		what = "PRESENT"
	}
	name := cache.MetaObjectToName(&unstructured.Unstructured{Object: e.Object})
	text := fmt.Appendf(nil, "%s  %-8s  %s\n", e.Time.Format(time.TimeOnly), what, printable.Text(name.String()))
	for _, f := range e.Changes {
		before, err := spell(f.Old)
		if err != nil {
			return nil, err
		}
		after, err := spell(f.New)
		if err != nil {
			return nil, err
		}
		same := 0
		for same < min(len(before), len(after)) && before[same] == after[same] {
			same++
		}
		text = fmt.Appendf(text, "    %s: %s → %s\n", f.Path, excerpt(before, same), excerpt(after, same))
	}
	return text, nil
}

func spell(value any) ([]rune, error) {
	switch value {
	case nil:
		return []rune("(none)"), nil
	case hidden:
		return []rune(hidden), nil
	}
	encoded, err := printable.JSON(value, "")
	return bytes.Runes(bytes.TrimSpace(encoded)), err
}

func excerpt(value []rune, difference int) string {
	prefix := ""
	if len(value) > maxValue && difference > leadIn {
		prefix, value = "…", value[difference-leadIn:]
	}
	if len(value) > maxValue {
		return prefix + string(value[:maxValue]) + "…"
	}
	return prefix + string(value)
}
