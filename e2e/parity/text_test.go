package parity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

var (
	managedFields  = regexp.MustCompile(`,"managedFields":\[[^\]]*\]`)
	volatileFields = regexp.MustCompile(`"(uid|resourceVersion|continue|creationTimestamp|deletionTimestamp)":"[^"]+"`)
	volatileParams = regexp.MustCompile(`(resourceVersion|continue)=[^&: 0][^&: ]*`)
)

// normalize hides what two servers cannot agree on, and keeps order and spacing.
func normalize(text string) string {
	text = managedFields.ReplaceAllString(text, "")
	text = volatileFields.ReplaceAllString(text, `"$1":"*"`)
	return volatileParams.ReplaceAllString(text, "$1=*")
}

type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// unmarshalCanonical also checks that data is just what the generated code writes.
func unmarshalCanonical(data []byte, m message) error {
	if err := m.Unmarshal(data); err != nil {
		return err
	}
	again, err := m.Marshal()
	if err == nil && !bytes.Equal(data, again) {
		err = fmt.Errorf("a %T is encoded as %q, want %q", m, data, again)
	}
	return err
}

// protobufAsText unwraps a protobuf body and returns its content as JSON.
func protobufAsText(body []byte) (string, error) {
	data, ok := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !ok {
		return "", errors.New("the protobuf prefix is missing")
	}
	var envelope runtime.Unknown
	if err := unmarshalCanonical(data, &envelope); err != nil {
		return "", err
	}
	var (
		obj runtime.Object
		err error
	)
	switch envelope.Kind {
	case "PartialObjectMetadata":
		obj = &metav1.PartialObjectMetadata{}
	case "PartialObjectMetadataList":
		obj = &metav1.PartialObjectMetadataList{}
	default:
		if obj, err = scheme.Scheme.New(envelope.GroupVersionKind()); err != nil {
			return "", err
		}
	}
	if err := obj.(message).Unmarshal(envelope.Raw); err != nil {
		return "", err
	}
	obj.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	text, err := json.Marshal(obj)
	return string(text), err
}

// In these, more is further members of metadata, each after a comma.

func configMap(name, more string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q%s},"data":{"key":"<value>"}}`, name, more)
}

func widget(name, more string) string {
	return fmt.Sprintf(`{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":%q%s},"spec":{"size":1},"status":{"ready":true}}`, name, more)
}

func pod(name, node string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":%q,"containers":[{"name":"app","image":"app"}]}}`, name, node)
}
