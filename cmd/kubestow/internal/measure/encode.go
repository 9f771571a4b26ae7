package measure

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// encode returns an object as a server would send it, however the file spelled it.
func (g *gauge) encode(object *unstructured.Unstructured) ([]byte, error) {
	raw, err := json.Marshal(object.Object)
	if err != nil {
		return nil, mismatch(g.kind, err)
	}
	typed := g.newTyped()
	if typed == nil {
		return raw, checkMetadata(g.kind, raw)
	}
	if err := kubejson.Unmarshal(raw, typed); err != nil {
		return nil, mismatch(g.kind, err)
	}
	return typed.Marshal()
}

func checkMetadata(kind schema.GroupVersionKind, raw []byte) error {
	if err := kubejson.Unmarshal(raw, new(metav1.PartialObjectMetadata)); err != nil {
		return mismatch(kind, err)
	}
	return nil
}

// mismatch words a decoder's error anew, since that may quote a value.
func mismatch(kind schema.GroupVersionKind, err error) error {
	problem := "a field holds a value that its type does not allow"
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		problem = fmt.Sprintf("%s must be of type %s", wrong.Field, wrong.Type)
	} else if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		problem = "a value that must be base64 is not"
	} else if _, ok := errors.AsType[*time.ParseError](err); ok {
		problem = "a time is not in the form 2006-01-02T15:04:05Z"
	} else if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric) {
		problem = "a quantity is not in a form such as 100m or 64Mi"
	}
	return fmt.Errorf("not a valid %s: %s", kind.Kind, problem)
}
