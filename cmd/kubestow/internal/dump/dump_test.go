package dump

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	first  = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"at":"2026-01-02T03:04:05Z","host":true,"n":3,"note":"é😀"}}`
	second = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"b"}}`
	bare   = `{"metadata":{"name":"b"}}`

	firstYAML  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  at: 2026-01-02T03:04:05Z\n  host: yes\n  n: 3\n  note: é😀\n"
	secondYAML = "{apiVersion: v1, kind: Pod, metadata: {name: b}}\n"
)

func shapes() map[string]string {
	return map[string]string{
		"JSON lines":           first + "\n" + second + "\n",
		"JSON list":            "{\n" + `"apiVersion": "v1", "items": [` + first + ",\n" + second + `], "kind": "List"}`,
		"JSON array":           "[\n" + first + "," + second + "]",
		"JSON documents":       first + "\n---\n" + second,
		"joined files":         first + "\n" + byteOrderMark + second,
		"PodList":              `{"kind":"PodList","apiVersion":"v1","items":[` + first + "," + bare + "]}",
		"PodList, keys sorted": `{"apiVersion":"v1","items":[` + first + "," + bare + `],"kind":"PodList"}`,
		"after empty lists":    `{"kind":"List","items":[]}{"kind":"PodList","items":null}` + first + second,
		"YAML documents":       "# Pods\n---\n" + firstYAML + "---\n---\n" + secondYAML + "...\n",
		"YAML, flow first":     "{kind: List, items: [" + first + "]}\n---\n" + secondYAML,
		"YAML list":            "apiVersion: v1\nitems:\n- " + strings.ReplaceAll(firstYAML, "\n", "\n  ") + "\n- " + bare + "\nkind: PodList\n",
		"YAML with aliases":    "base: &pod {apiVersion: v1, kind: Pod, metadata: {name: x}}\nitems:\n- " + first + "\n- <<: *pod\n  metadata: {name: b}\n",
	}
}

func zip(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

func encodeAs(e encoding.Encoding) func(string) string {
	return func(text string) string {
		encoded, _ := e.NewEncoder().String(text)
		return encoded
	}
}

func spellings() map[string]func(string) string {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := encodeAs(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))
	return map[string]func(string) string{
		"clean": strings.Clone, "gzip": zip, "CRLF": crlf,
		"BOM":                func(s string) string { return byteOrderMark + s },
		"blank lines":        func(s string) string { return "\n\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"PowerShell":         func(s string) string { return utf16(crlf(s)) },
		"PowerShell, zipped": func(s string) string { return zip(utf16(crlf(s))) },
		"UTF-16BE":           encodeAs(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16, no BOM":     encodeAs(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-32":             encodeAs(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
	}
}

// readAll returns each object as a line of JSON.
func readAll(file io.Reader) (string, error) {
	var lines strings.Builder
	err := Read(file, func(object *unstructured.Unstructured) error { return json.NewEncoder(&lines).Encode(object.Object) })
	return lines.String(), err
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	for shape, text := range shapes() {
		for spelling, spell := range spellings() {
			got, err := readAll(iotest.OneByteReader(strings.NewReader(spell(text))))
			if want := first + "\n" + second + "\n"; got != want || err != nil {
				t.Errorf("%s, %s: got %s and %v", shape, spelling, got, err)
			}
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [hunter2]\n"
	for i := range 30 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

func TestAFaultIsPlacedAndNotQuoted(t *testing.T) {
	zipped := zip(first + "\n" + second + "\n")
	for _, c := range []struct{ file, want string }{
		{"", "line 1, column 1: the file is empty"},
		{"\n// hunter2\n" + first, "line 2, column 1: // is neither JSON nor YAML"},
		{"hunter2", "line 1: not a Kubernetes object"},
		{second + "\n\n" + `{"data":{"key":hunter2}}`, "line 3, column 16: malformed JSON"},
		{second + "\nhunter2", "line 2, column 1: malformed JSON: expected an object"},
		{`{"items":[` + second + "\n" + second, "line 2, column 1: malformed JSON: expected a comma or ]"},
		{`{"items":[` + second + ",\n" + `{"data":"hunter2`, "line 2, column 17: the file ends in the middle"},
		{`{"items":[` + second, "the file ends in the middle"},
		{`{"items":[` + "\n" + bare + "]}", "line 2, column 1: the object has no kind"},
		{`{"items":[{"kind":"List","apiVersion":"v1","items":[]}]}`, "line 1, column 11: the list is within another"},
		{`{"kind":"Pod","apiVersion":"a/b/c"}`, "no valid apiVersion"},
		{`{"kind":"Pod","apiVersion":"v1"}`, "no metadata.name"},
		{"{\"data\":\"hunter2\xff\"}", "line 1, column 17: the text is not UTF-8"},
		{zipped[:len(zipped)-4], "line 3, column 1: the file is cut short"},
		{firstYAML + "data: *hunter2\n", "line 10: malformed YAML: an alias"},
		{firstYAML + "data: !!int hunter2\n", "line 10: the value does not fit"},
		{firstYAML + "data: hunter2: x\n", "line 10: malformed YAML"},
		{firstYAML + "data: \x01hunter2\n", "line 10: malformed YAML: control characters"},
		{firstYAML + firstYAML, "line 10: the key is given twice"},
		{aliasBomb(), "aliases expand past their limit"},
		{"a: &a [*a]\n", "line 1: nested more than 1000"},
		{`{"a":` + strings.Repeat("[", 1001) + strings.Repeat("]", 1001) + "}", "line 1, column 1006: nested more than 1000"},
		{`{"a":` + strings.Repeat("[", 1<<20), "line 1, column 1006: nested more than 1000"},
		{"a: " + strings.Repeat("[", 1001) + strings.Repeat("]", 1001), "line 1: nested more than 1000"},
		{"a: " + strings.Repeat("[", 1<<20), "line 1: nested more than 1000"},
	} {
		_, err := readAll(strings.NewReader(c.file))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q gave %v, want %q", c.file, err, c.want)
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestAJSONListIsStreamed(t *testing.T) {
	items, enough, count := &endless{text: second + ","}, errors.New("enough"), 0
	err := Read(io.MultiReader(strings.NewReader(`{"items":[`), items), func(*unstructured.Unstructured) error {
		if count++; count == 10_000 {
			return enough
		}
		return nil
	})
	if ahead := items.read - count*len(items.text); !errors.Is(err, enough) || ahead > 2*readSize {
		t.Errorf("got %v, having read %d bytes ahead", err, ahead)
	}
}

func TestWhatIsHeldIsBounded(t *testing.T) {
	for start, want := range map[string]string{`{"a":"`: "an object is larger than 32 MiB", "a:": "a YAML document is larger than 32 MiB"} {
		_, err := readAll(io.MultiReader(strings.NewReader(start), &endless{text: strings.Repeat(" ", 4096)}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", start, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range shapes() {
		f.Add([]byte(text))
	}
	for _, spell := range spellings() {
		f.Add([]byte(spell(firstYAML)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		lines, err := readAll(bytes.NewReader(file))
		if _, placed := errors.AsType[*Error](err); err != nil && !placed && !bytes.HasPrefix(file, []byte("\x1f\x8b")) {
			t.Fatalf("the error has no place: %v", err)
		}
		if err != nil || lines == "" {
			return
		}
		again, err := readAll(strings.NewReader(`{"items":[` + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]}"))
		if err != nil || strings.Count(again, "\n") != strings.Count(lines, "\n") {
			t.Fatalf("as a list, %s gave %s and %v", lines, again, err)
		}
	})
}
