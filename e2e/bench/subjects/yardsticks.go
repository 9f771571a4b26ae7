package subjects

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/bench/scenario"
)

// discard reads a plain list and only counts its items: the least that a sync can cost.
func discard(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	objects := 0
	err := eachItem(ctx, setup, func(body *bufio.Reader, size int) error {
		objects++
		_, err := body.Discard(size)
		return err
	})
	return &scenario.Cache{Len: func() (int, error) { return objects, nil }}, err
}

// unmarshal holds each pod's protobuf, and reads it with the generated Unmarshal.
func unmarshal(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	pods := map[types.NamespacedName][]byte{}
	err := eachItem(ctx, setup, func(body *bufio.Reader, size int) error {
		var pod corev1.Pod
		encoded := make([]byte, size)
		if _, err := io.ReadFull(body, encoded); err != nil {
			return err
		}
		err := pod.Unmarshal(encoded)
		pods[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = encoded
		return err
	})
	return &scenario.Cache{
		Len: func() (int, error) { return len(pods), nil },
		Get: func(key types.NamespacedName) (metav1.Object, error) {
			pod := new(corev1.Pod)
			return pod, pod.Unmarshal(pods[key])
		},
	}, err
}

// eachItem lists in protobuf. The function must consume the item's bytes.
func eachItem(ctx context.Context, setup scenario.Setup, consume func(body *bufio.Reader, size int) error) error {
	response, err := scenario.Request(ctx, setup.Config, scenario.Path(setup.Resources[0], types.NamespacedName{}), runtime.ContentTypeProtobuf)
	if err != nil {
		return err
	}
	defer response.Close()
	body := bufio.NewReaderSize(response, 256<<10)
	_, err = body.Discard(len("k8s\x00"))

	// Every field has a length. Field 2 of the envelope is the list, and field 2
	// of the list is an item.
	const field2 = 2<<3 | 2
	for inList := false; err == nil; {
		tag, tagErr := body.ReadByte()
		if errors.Is(tagErr, io.EOF) {
			return nil
		}
		size, sizeErr := binary.ReadUvarint(body)
		switch err = errors.Join(tagErr, sizeErr); {
		case err != nil:
		case tag != field2:
			_, err = body.Discard(int(size))
		case inList:
			err = consume(body, int(size))
		default:
			inList = true
		}
	}
	return err
}
