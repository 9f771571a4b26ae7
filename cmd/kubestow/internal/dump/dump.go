// Package dump reads Kubernetes objects from a file: JSON or YAML, as lists or one
// after another, gzipped or not, in any Unicode encoding.
//
// Its errors give the place, and never quote the file, which may hold secrets.
package dump

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The limits. Within them, time is in proportion to the size of the text.
const (
	// MaxDepth is the deepest that an object may be nested.
	MaxDepth = 1000
	// MaxHeld bounds the text that is held at once: one object in JSON, where lists
	// are streamed, and one document in YAML.
	MaxHeld = 32 << 20
	// Aliases may add AliasAllowance bytes to a YAML file, and AliasFactor times its size.
	AliasAllowance = 1 << 20
	AliasFactor    = 10
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

// An Error is a fault at a place in the file.
type Error struct {
	Line   int
	Column int // In bytes of UTF-8. It is zero where it is not known.
	Err    error
}

func (e *Error) Error() string {
	if e.Column == 0 {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("line %d, column %d: %v", e.Line, e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Read calls each with every object, which has an apiVersion, a kind and a name. An
// error from each ends the reading, and is returned with the object's place.
func Read(file io.Reader, each func(*unstructured.Unstructured) error) error {
	decoded, err := decodeText(file)
	if err != nil {
		return err
	}
	in := &text{source: decoded, at: place{1, 1}}
	if isJSON, err := in.looksLikeJSON(); err != nil {
		return err
	} else if isJSON {
		return (&jsonReader{in, each}).read()
	}
	return (&yamlReader{text: in, each: each}).read()
}

type place struct{ line, column int }

func (p place) fail(err error) error { return &Error{p.line, p.column, err} }

// A visitor is given each object.
type visitor func(*unstructured.Unstructured) error

// visit passes on an object. The items of a list such as a PodList take its kind.
func (each visitor) visit(value any, list map[string]any, at place) error {
	content, ok := value.(map[string]any)
	if !ok {
		return at.fail(errors.New("not a Kubernetes object (make the file with kubectl get -o json or -o yaml)"))
	}
	object := &unstructured.Unstructured{Object: content}
	if kind := itemKind(list); kind != "" && lacksKind(content) {
		content["kind"], content["apiVersion"] = kind, list["apiVersion"]
	}
	if isList(content) && content["items"] == nil {
		return nil
	}
	var err error
	switch {
	case object.GetKind() == "":
		err = errors.New("the object has no kind")
	case object.GroupVersionKind().Version == "":
		err = errors.New("the object has no valid apiVersion")
	case isList(content):
		err = errors.New("the list is within another list, or its items are not an array")
	case object.GetName() == "":
		err = errors.New("the object has no metadata.name")
	default:
		err = each(object)
	}
	if err != nil {
		return at.fail(err)
	}
	return nil
}

// isList tells a PodList from an object of a kind such as AllowList.
func isList(content map[string]any) bool {
	object := unstructured.Unstructured{Object: content}
	return strings.HasSuffix(object.GetKind(), "List") && object.GetName() == ""
}

func lacksKind(content map[string]any) bool { return content["kind"] == nil }

func itemKind(list map[string]any) string {
	kind, _ := list["kind"].(string)
	if kind, ok := strings.CutSuffix(kind, "List"); ok && list["apiVersion"] != nil {
		return kind
	}
	return ""
}
