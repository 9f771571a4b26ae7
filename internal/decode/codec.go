// Package decode turns a table's entries into Go objects, and decides which of
// those stay decoded.
package decode

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubestow/kubestow/internal/pack"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/wire"
)

// A Codec decodes objects of one Go type. It is safe for concurrent use.
type Codec struct {
	goType  reflect.Type // The struct, not the pointer to it.
	plan    *plan        // Nil if the type has no protobuf encoding.
	stamp   atomic.Pointer[schema.GroupVersionKind]
	sawJSON atomic.Bool // A server sends a custom resource as JSON, whatever its Go type can read.
	scratch sync.Pool
	// deepCopyInto is the generated method, which saves a copy, if the type has it.
	deepCopyInto reflect.Value
}

// NewCodec returns a Codec for the type of example, a pointer to a struct. Decoded
// objects get stamp as their kind. An unstructured one keeps its own, if it has one.
func NewCodec(example runtime.Object, stamp schema.GroupVersionKind) *Codec {
	c := &Codec{goType: reflect.TypeOf(example).Elem()}
	c.plan = newPlan(c.goType)
	if method, ok := c.Type().MethodByName("DeepCopyInto"); ok && method.Type.NumIn() == 2 && method.Type.In(1) == c.Type() {
		c.deepCopyInto = method.Func
	}
	c.stamp.Store(&stamp)
	c.scratch.New = func() any { return new(pack.Scratch) }
	return c
}

// Type returns the type of the decoded objects.
func (c *Codec) Type() reflect.Type { return reflect.PointerTo(c.goType) }

// Form returns the form in which to ask for the Codec's objects.
func (c *Codec) Form() wire.Form {
	switch {
	case c.goType == reflect.TypeFor[metav1.PartialObjectMetadata]():
		return wire.Metadata
	case c.plan != nil:
		return wire.Protobuf
	default:
		return wire.JSON
	}
}

func (c *Codec) isUnstructured() bool {
	return c.goType == reflect.TypeFor[unstructured.Unstructured]()
}

// LearnKind gives a stamp to a Codec that has none, if its type does not tell the kind.
func (c *Codec) LearnKind(gvk schema.GroupVersionKind) {
	if (c.isUnstructured() || c.Form() == wire.Metadata) && c.stamp.Load().Kind == "" {
		c.stamp.Store(&gvk)
	}
}

// New returns an empty object.
func (c *Codec) New() runtime.Object {
	return reflect.New(c.goType).Interface().(runtime.Object) // It is the example's type.
}

// IsQuick reports whether a decode costs no more than a deep copy.
func (c *Codec) IsQuick() bool {
	return c.plan != nil && c.plan.shape == structShape && !c.sawJSON.Load()
}

// copyInto sets target to a deep copy of source. Both are of the Codec's type.
func (c *Codec) copyInto(target, source runtime.Object) {
	if c.deepCopyInto.IsValid() {
		c.deepCopyInto.Call([]reflect.Value{reflect.ValueOf(source), reflect.ValueOf(target)})
	} else {
		reflect.ValueOf(target).Elem().Set(reflect.ValueOf(source.DeepCopyObject()).Elem())
	}
}

// Check returns the error that decoding raw would. What passes can be packed, and
// decoded later without fail.
func (c *Codec) Check(raw []byte) error {
	switch {
	case !scan.IsJSON(raw) && c.plan != nil:
		return c.plan.check(raw, 0)
	case scan.IsJSON(raw) && c.isUnstructured() && !mayBeTooDeep(raw):
		return nil // Its syntax was checked as it was sliced off.
	default:
		_, err := c.DecodeRaw(raw)
		return err
	}
}

func mayBeTooDeep(raw []byte) bool {
	const decodersLimit = 10_000
	return len(raw) >= 2*decodersLimit && bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) >= decodersLimit
}

// CheckSaved is Check for a payload from a file, which nothing has looked at yet.
// It returns the encoded object within.
func (c *Codec) CheckSaved(payload []byte) (body []byte, err error) {
	fixups, body := cutFixups(payload)
	if scan.IsJSON(body) {
		if n, _ := new(scan.Value).End(body); n != len(body) {
			return nil, scan.ErrJSON
		}
	}
	if fixups == nil {
		return body, c.Check(body)
	}
	// Fixups go by the position of struct fields, which another build may have changed.
	defer func() {
		if recover() != nil {
			err = errors.New("a transform's result does not fit this Go type")
		}
	}()
	_, err = c.DecodeRaw(payload)
	return body, err
}

// DecodeRaw returns an object that shares no memory with anything.
func (c *Codec) DecodeRaw(raw []byte) (runtime.Object, error) {
	object := c.New()
	_, err := c.decode(object, raw, nil, nil)
	return object, err
}

// Decode fills an empty object from a blob whose bytes have passed Check. The
// object may share strings with others, and nothing else.
func (c *Codec) Decode(object runtime.Object, blob pack.Blob) {
	c.decodeBlob(object, blob, nil)
}

// decodeBlob is Decode for an object that also shares the managedFields in sets, if any.
// Its estimated size is returned where that comes free, and otherwise zero.
func (c *Codec) decodeBlob(object runtime.Object, blob pack.Blob, sets *fieldSets) (size int) {
	scratch := c.takeScratch()
	defer c.returnScratch(scratch)
	size, err := c.decode(object, scratch.Expand(blob), scratch, sets)
	if err != nil {
		// Only a decoder that gives two answers for the same bytes gets here.
		panic(fmt.Sprintf("kubestow: a %s that decoded once no longer does: %v", c.goType, err))
	}
	return size
}

func (c *Codec) decode(object runtime.Object, payload []byte, source *pack.Scratch, sets *fieldSets) (size int, err error) {
	fixups, body := cutFixups(payload)
	switch {
	case scan.IsJSON(body):
		if !c.sawJSON.Load() {
			c.sawJSON.Store(true)
		}
		err = withoutValues(c.decodeJSON(object, body))
	case c.plan == nil:
		err = errors.New("the server sent protobuf, which this Go type cannot decode")
	default:
		d := newProtoDecoder(payload, source, sets)
		err = d.message(c.plan, reflect.ValueOf(object).UnsafePointer(), payload, len(payload)-len(body))
		size = d.size + sizeOfType(c.goType)
	}
	if err != nil {
		return 0, err
	}
	c.setKind(object)
	applyFixups(reflect.ValueOf(object), fixups)
	return size, nil
}

func (c *Codec) decodeJSON(object runtime.Object, raw []byte) error {
	switch object := object.(type) {
	case *unstructured.Unstructured:
		return json.Unmarshal(raw, &object.Object)
	case *metav1.PartialObjectMetadata:
		if metadata := scan.Member(raw, "metadata"); metadata != nil {
			return json.Unmarshal(metadata, &object.ObjectMeta)
		}
		return nil
	default:
		return json.Unmarshal(raw, object)
	}
}

// withoutValues rewords an error from JSON, which may quote a value that is secret.
func withoutValues(err error) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*stdjson.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("the %s in %s is no %s", kind, mismatch.Field, mismatch.Type)
	}
	return fmt.Errorf("a field has a value that its type refuses, or is nested too deep (%T)", err)
}

func (c *Codec) setKind(object runtime.Object) {
	stamp := c.stamp.Load()
	if u, ok := object.(*unstructured.Unstructured); !ok {
		object.GetObjectKind().SetGroupVersionKind(*stamp)
	} else if stamp.Kind != "" && u.GetKind() == "" && u.GetAPIVersion() == "" {
		u.SetGroupVersionKind(*stamp)
	}
}

// Inspect calls f with the encoded object in a blob. The bytes are valid until f
// returns.
func (c *Codec) Inspect(blob pack.Blob, f func(raw []byte)) {
	scratch := c.takeScratch()
	defer c.returnScratch(scratch)
	_, body := cutFixups(scratch.Expand(blob))
	f(body)
}

// Same reports whether a blob holds the same object as payload, which is of this
// version. The envelope, kind and apiVersion do not count.
func (c *Codec) Same(blob pack.Blob, payload, version []byte) bool {
	scratch := c.takeScratch()
	defer c.returnScratch(scratch)
	held := scratch.Expand(blob)
	if bytes.Equal(held, payload) || scan.IsJSON(held) && bytes.Equal(afterKind(held), afterKind(payload)) {
		return true
	}
	// Another server, or another encoding, may spell the same object otherwise.
	var header scan.Header
	if _, body := cutFixups(held); header.Read(body) != nil || !bytes.Equal(header.Version, version) {
		return false
	}
	ours, ourErr := c.DecodeRaw(held)
	theirs, theirErr := c.DecodeRaw(payload)
	return ourErr == nil && theirErr == nil && reflect.DeepEqual(ours, theirs)
}

// SameBlobs is Same for two blobs.
func (c *Codec) SameBlobs(a, b pack.Blob) bool {
	scratch := c.takeScratch()
	defer c.returnScratch(scratch)
	payload := scratch.Expand(b)
	var header scan.Header
	_, body := cutFixups(payload)
	return header.Read(body) == nil && c.Same(a, payload, header.Version)
}

// afterKind skips what a built-in object starts with in a watch, and lacks in a list.
func afterKind(object []byte) []byte {
	rest := bytes.TrimPrefix(object, []byte("{"))
	for _, key := range [...]string{`"kind":`, `"apiVersion":`} {
		if value, ok := bytes.CutPrefix(rest, []byte(key)); ok {
			_, rest = scan.Cut(value)
			rest = bytes.TrimPrefix(rest, []byte(","))
		}
	}
	return rest
}

func (c *Codec) takeScratch() *pack.Scratch {
	return c.scratch.Get().(*pack.Scratch) // The pool holds nothing else.
}

func (c *Codec) returnScratch(scratch *pack.Scratch) {
	scratch.Release()
	c.scratch.Put(scratch)
}
