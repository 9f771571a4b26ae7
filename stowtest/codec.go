package stowtest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// message is a type with generated protobuf code.
type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// marshal gives the stored form of obj, and unmarshal reverses it.
func (k *kind) marshal(obj apiObject) ([]byte, error) {
	if k.custom() {
		return json.Marshal(obj.(*unstructured.Unstructured).Object)
	}
	return obj.(message).Marshal()
}

func (k *kind) unmarshal(data []byte) (apiObject, error) {
	if k.custom() {
		return k.fromJSON(data)
	}
	obj := k.newObject()
	return obj, obj.(message).Unmarshal(data)
}

// fromJSON decodes an object and checks that it is of this kind.
func (k *kind) fromJSON(data []byte) (apiObject, error) {
	obj := k.newObject()
	var err error
	if u, ok := obj.(*unstructured.Unstructured); ok {
		// A custom object's metadata is the only part of it that has a schema.
		if err = kjson.Unmarshal(data, &metav1.PartialObjectMetadata{}); err == nil {
			err = kjson.Unmarshal(data, &u.Object)
		}
	} else {
		err = kjson.Unmarshal(data, obj)
	}
	if err == nil {
		err = k.check(obj.GetObjectKind().GroupVersionKind())
	}
	if err != nil {
		return nil, k.undecodable(err)
	}
	return obj, nil
}

func (k *kind) check(given schema.GroupVersionKind) error {
	if given == k.gvk || given.Empty() && !k.custom() {
		return nil
	}
	return fmt.Errorf("the object is a %q in %q", given.Kind, given.GroupVersion())
}

func (k *kind) undecodable(cause error) error {
	return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %[1]s: %[3]v",
		k.gvk.Kind, k.gvk.Version, cause))
}

func (k *kind) metadata(o *object) (*metav1.PartialObjectMetadata, error) {
	m := &metav1.PartialObjectMetadata{}
	if !k.custom() {
		// Every built-in kind has its metadata in field 1, as this type does.
		return m, m.Unmarshal(o.data)
	}
	err := kjson.Unmarshal(o.data, m)
	m.TypeMeta = metav1.TypeMeta{}
	return m, err
}

// restamp returns o with another resourceVersion.
func (k *kind) restamp(o *object, revision int64) (*object, error) {
	obj, err := k.unmarshal(o.data)
	if err != nil {
		return nil, err
	}
	stamped, err := k.seal(obj, revision)
	if err != nil {
		return nil, err
	}
	stamped.rewrite = o.rewrite
	return stamped, nil
}

// format is the form in which a client asked to be answered.
type format struct {
	protobuf     bool
	metadataOnly bool
}

func (f format) mediaType() string {
	if f.protobuf {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

func (f format) kindOf(k *kind) schema.GroupVersionKind {
	if f.metadataOnly {
		return metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
	}
	return k.gvk
}

// item encodes o as a member of a list. The result must not be changed.
func (f format) item(k *kind, o *object) ([]byte, error) {
	return f.encode(k, o, f.metadataOnly)
}

// whole encodes o as it is sent by itself, with its kind.
func (f format) whole(k *kind, o *object) ([]byte, error) {
	data, err := f.encode(k, o, true)
	if f.protobuf {
		data = envelop(f.kindOf(k), data)
	}
	return data, err
}

func (f format) encode(k *kind, o *object, withKind bool) ([]byte, error) {
	data := o.data
	if f.metadataOnly || !f.protobuf && !k.custom() {
		var (
			obj apiObject
			err error
		)
		if f.metadataOnly {
			obj, err = k.metadata(o)
		} else {
			obj, err = k.unmarshal(data)
		}
		if err != nil {
			return nil, err
		}
		if withKind {
			obj.GetObjectKind().SetGroupVersionKind(f.kindOf(k))
		}
		if data, err = f.marshal(obj.(message)); err != nil {
			return nil, err
		}
	}
	if o.rewrite != nil && !f.metadataOnly {
		data = o.rewrite(f.mediaType(), slices.Clone(data))
	}
	return data, nil
}

func (f format) marshal(m message) ([]byte, error) {
	if f.protobuf {
		return m.Marshal()
	}
	return json.Marshal(m)
}

func (f format) status(status metav1.Status) []byte {
	status.Kind, status.APIVersion = "Status", "v1"
	data, _ := f.marshal(&status) // A Status holds only text and numbers.
	if f.protobuf {
		return envelop(status.GroupVersionKind(), data)
	}
	return data
}

// A protobuf body is a magic number and a runtime.Unknown. It is written by
// hand so that its content can be streamed.
const (
	envelopeMagic = "k8s\x00"
	envelopeTail  = "\x1a\x00\x22\x00" // empty contentEncoding and contentType
)

func envelopeHead(gvk schema.GroupVersionKind, contentSize int) []byte {
	typeMeta := appendField(appendField(nil, 1, []byte(gvk.GroupVersion().String())), 2, []byte(gvk.Kind))
	return appendFieldHead(appendField([]byte(envelopeMagic), 1, typeMeta), 2, contentSize)
}

func envelop(gvk schema.GroupVersionKind, content []byte) []byte {
	return slices.Concat(envelopeHead(gvk, len(content)), content, []byte(envelopeTail))
}

func appendFieldHead(b []byte, number byte, size int) []byte {
	const lengthDelimited = 2
	return binary.AppendUvarint(append(b, number<<3|lengthDelimited), uint64(size))
}

func appendField(b []byte, number byte, value []byte) []byte {
	return append(appendFieldHead(b, number, len(value)), value...)
}
