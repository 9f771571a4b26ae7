package dump

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubestow/kubestow/internal/scan"
)

var (
	errCutShort = errors.New("the file ends in the middle of a JSON value")
	errTooLarge = fmt.Errorf("an object is larger than %d MiB", MaxHeld>>20)
)

// A jsonReader reads a run of objects, lists and arrays, one item at a time.
type jsonReader struct {
	*text
	each visitor
}

func (r *jsonReader) read() error {
	for {
		next, ok, err := r.skipSpace()
		switch {
		case !ok:
			return err
		case next == '{':
			err = r.readObject()
		case next == '[':
			err = r.readItems(func(item any, at place) error { return r.each.visit(item, nil, at) })
		case next == '-':
			err = r.expect("---", "an object")
		default: // Files that were joined each bring their own mark.
			err = r.expect(byteOrderMark, "an object")
		}
		if err != nil {
			return err
		}
	}
}

// readObject reads an object, or a list whose keys come in any order.
func (r *jsonReader) readObject() error {
	type item struct {
		value any
		at    place
	}
	var (
		start, heldFrom = r.at, r.offset
		members         = map[string]any{}
		hasItems        bool
		waiting         []item // For the list to say what kind they are.
	)
	takeItem := func(value any, at place) error {
		content, ok := value.(map[string]any)
		if len(waiting) == 0 && (!ok || !lacksKind(content) || itemKind(members) != "") {
			heldFrom = r.offset
			return r.each.visit(value, members, at)
		}
		if waiting = append(waiting, item{value, at}); r.offset-heldFrom > MaxHeld {
			return waiting[0].at.fail(errors.New("the object has no kind, and the list names none before its items"))
		}
		return nil
	}
	err := r.readSequence("{", "}", func() error {
		key, at, err := r.readKey()
		if err != nil {
			return err
		}
		if _, repeated := members[key]; repeated {
			return at.fail(errors.New("the key is given twice"))
		}
		if next, _, _ := r.skipSpace(); key == "items" && next == '[' { // The next read meets any error again.
			members[key], hasItems = nil, true
			return r.readItems(takeItem)
		}
		if members[key], _, err = r.readValue(); err == nil && r.offset-heldFrom > MaxHeld {
			return start.fail(errTooLarge)
		}
		return err
	})
	if err != nil {
		return err
	}
	if !hasItems {
		return r.each.visit(members, nil, start)
	}
	for _, item := range waiting {
		if err := r.each.visit(item.value, members, item.at); err != nil {
			return err
		}
	}
	return nil
}

func (r *jsonReader) readKey() (string, place, error) {
	if next, ok, _ := r.skipSpace(); ok && next != '"' { // The next read meets any error again.
		return "", r.at, r.at.fail(errors.New("malformed JSON: expected a key in quotes"))
	}
	value, at, err := r.readValue()
	if err == nil {
		err = r.expect(":", "a colon")
	}
	key, _ := value.(string)
	return key, at, err
}

func (r *jsonReader) readItems(take func(item any, at place) error) error {
	return r.readSequence("[", "]", func() error {
		item, at, err := r.readValue()
		if err != nil {
			return err
		}
		return take(item, at)
	})
}

// readSequence calls element for each comma-separated element between brackets.
func (r *jsonReader) readSequence(opener, closer string, element func() error) error {
	r.drop(len(opener))
	for first := true; ; first = false {
		next, _, err := r.skipSpace()
		if err != nil {
			return err
		}
		if next == closer[0] {
			r.drop(len(closer))
			return nil
		}
		if !first {
			if err := r.expect(",", "a comma or "+closer); err != nil {
				return err
			}
		}
		if err := element(); err != nil {
			return err
		}
	}
}

func (r *jsonReader) expect(token, description string) error {
	if _, ok, err := r.skipSpace(); err != nil {
		return err
	} else if !ok {
		return r.at.fail(errCutShort)
	}
	if found, err := r.skip(token); found || err != nil {
		return err
	}
	return r.at.fail(errors.New("malformed JSON: expected " + description))
}

func (r *jsonReader) readValue() (value any, at place, err error) {
	if _, _, err := r.skipSpace(); err != nil {
		return nil, r.at, err
	}
	at = r.at
	raw, err := r.findValue()
	if err != nil {
		return nil, at, err
	}
	if index := tooDeepAt(raw); index >= 0 {
		return nil, at, r.placeOf(index).fail(errTooDeep)
	}
	if index := invalidUTF8At(raw); index >= 0 {
		return nil, at, r.placeOf(index).fail(errors.New("the text is not UTF-8 (save the file as UTF-8)"))
	}
	if kubejson.Unmarshal(raw, &value) != nil {
		return nil, at, at.fail(errors.New("a number in this value is out of range"))
	}
	r.drop(len(raw))
	return value, at, nil
}

// findValue extends the window until it starts with a whole value.
func (r *jsonReader) findValue() ([]byte, error) {
	var scanner scan.Value
	for {
		switch n, err := scanner.End(r.window); {
		case err != nil:
			return nil, r.syntaxError()
		case n > MaxHeld || n == 0 && len(r.window) > MaxHeld:
			return nil, r.at.fail(errTooLarge)
		case n > 0:
			return r.window[:n], nil
		}
		if more, err := r.extend(); err != nil {
			return nil, err
		} else if !more {
			return nil, r.placeOf(len(r.window)).fail(fmt.Errorf("%w, which starts on line %d", errCutShort, r.at.line))
		}
	}
}

// syntaxError finds the fault in the value that the window starts with.
func (r *jsonReader) syntaxError() error {
	index := len(r.window) // If it is well formed, it is too deep.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(r.window, new(json.RawMessage))); ok {
		index = max(0, int(syntax.Offset)-1)
	}
	if deep := tooDeepAt(r.window[:index]); deep >= 0 {
		return r.placeOf(deep).fail(errTooDeep)
	}
	return r.placeOf(index).fail(scan.ErrJSON)
}

// tooDeepAt returns the index at which JSON passes MaxDepth, or -1.
func tooDeepAt(data []byte) int {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return i
			}
		}
	}
	return -1
}

func invalidUTF8At(data []byte) int {
	if utf8.Valid(data) {
		return -1
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size == 1 {
			return i
		}
		i += size
	}
}
