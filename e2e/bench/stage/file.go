package stage

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

const maxLine = 64 << 20

// Inspect returns the resource and number of the objects in a file of JSON
// lines, gzipped or not. They must be of one built-in kind.
func Inspect(path string) (resource schema.GroupVersionResource, count int, err error) {
	if resource, err = resourceIn(path); err != nil {
		return resource, 0, err
	}
	err = eachLine(path, func([]byte) error { count++; return nil })
	return resource, count, err
}

func fileSource(path string, count int) (source, error) {
	resource, err := resourceIn(path)
	return source{resources: []schema.GroupVersionResource{resource}, perKind: count, objects: objectsIn(path, count)}, err
}

func resourceIn(path string) (resource schema.GroupVersionResource, err error) {
	for obj, err := range objectsIn(path, 1) {
		if err == nil {
			resource, _ = meta.UnsafeGuessKindToResource(obj.GetObjectKind().GroupVersionKind())
		}
		return resource, err
	}
	return resource, fmt.Errorf("%s has no objects", path)
}

var errEnough = errors.New("no more lines are wanted")

func objectsIn(path string, count int) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		var first *schema.GroupVersionKind
		left := count
		err := eachLine(path, func(line []byte) error {
			decoded, kind, err := scheme.Codecs.UniversalDeserializer().Decode(line, nil, nil)
			obj, ok := decoded.(object)
			if err != nil || !ok {
				// The decoder's error may quote the line, and that may be a Secret.
				return errors.New("not one JSON object of a built-in kind")
			}
			if first == nil {
				first = kind
			} else if *kind != *first {
				return fmt.Errorf("a %s, but the first object is a %s", kind.Kind, first.Kind)
			}
			obj.SetResourceVersion("")
			if left--; !yield(obj, nil) || left == 0 {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

// eachLine visits the lines that are not blank.
func eachLine(path string, visit func([]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if text, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := visit(line); err != nil {
				return fmt.Errorf("%s:%d: %w", path, number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
