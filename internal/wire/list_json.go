package wire

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubestow/kubestow/internal/scan"
)

// readJSON reads a list whose keys come in any order: custom resources send their
// items before their kind and metadata.
func (l *listReader) readJSON() error {
	hasItems := false
	err := l.readSequence('{', '}', func() error {
		quoted, err := l.takeJSON()
		if err != nil {
			return err
		}
		text, _ := scan.String(quoted)
		key := string(text)
		if err := l.expect(':'); err != nil {
			return err
		}
		if key == "items" {
			hasItems = true
			return l.readJSONItems()
		}
		return l.readJSONMember(key)
	})
	if err != nil {
		return err
	}
	// Anything else, taken for an empty list, would delete every object.
	if !hasItems && !strings.HasSuffix(l.kind, "List") {
		return badResponse("the response is a %.64q, not the list asked for", l.kind)
	}
	if ended, err := l.skipSpace(); err != nil || ended {
		return err
	}
	return badResponse("garbled list: data follows its end")
}

func (l *listReader) readJSONMember(key string) error {
	value, err := l.takeJSON()
	if err != nil {
		return err
	}
	switch key {
	case "kind":
		kind, _ := scan.String(value)
		l.kind = string(kind)
		l.endpoint.learnKind(l.kind)
	case "metadata":
		if err := json.Unmarshal(value, &l.meta); err != nil {
			return badResponse("garbled list metadata: %w", err)
		}
		l.onContinue(l.meta.Continue)
	}
	return nil
}

func (l *listReader) readJSONItems() error {
	if isNull, err := l.nextIs('n'); err != nil {
		return err
	} else if isNull {
		_, err = l.takeJSON()
		return err
	}
	return l.readSequence('[', ']', func() error {
		item, err := l.takeJSON()
		if err != nil {
			return err
		}
		if !scan.IsJSON(item) {
			return badResponse("garbled list: an item is not an object")
		}
		return l.emit(item)
	})
}

// readSequence calls element for each comma-separated element between brackets.
func (l *listReader) readSequence(opener, closer byte, element func() error) error {
	for separator := opener; ; separator = ',' {
		if err := l.expect(separator); err != nil {
			return err
		}
		if empty, err := l.nextIs(closer); err != nil {
			return err
		} else if !empty || separator != opener {
			if err := element(); err != nil {
				return err
			}
		}
		if more, err := l.nextIs(','); err != nil {
			return err
		} else if !more {
			return l.expect(closer)
		}
	}
}

func (b *buffer) nextIs(c byte) (bool, error) {
	if _, err := b.skipSpace(); err != nil {
		return false, err
	}
	next, err := b.peek(1)
	return err == nil && next[0] == c, err
}

func (b *buffer) expect(c byte) error {
	found, err := b.nextIs(c)
	if err != nil {
		return err
	}
	if !found {
		return badResponse("garbled list: %w: expected %q at byte %d", scan.ErrJSON, c, b.consumed)
	}
	b.discard(1)
	return nil
}
