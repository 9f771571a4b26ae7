package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
)

// checksumKey is both the label that asks for a checksum and the annotation that has it.
const checksumKey = "example.com/checksum"

// A summer is an ordinary reconciler, which knows nothing of shards.
type summer struct {
	client     corev1client.ConfigMapsGetter
	configMaps *kubestow.Mirror[corev1.ConfigMap]
}

func (s *summer) reconcile(ctx context.Context, key controller.Key) (done controller.Result, _ error) {
	snapshot, err := s.configMaps.Snapshot(ctx)
	if err != nil {
		return done, err
	}
	configMap, err := snapshot.Get(key.Namespace, key.Name)
	if apierrors.IsNotFound(err) {
		return done, nil
	} else if err != nil {
		return done, err
	}
	data, err := json.Marshal(corev1.ConfigMap{Data: configMap.Data, BinaryData: configMap.BinaryData})
	if err != nil {
		return done, err
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	if configMap.Annotations[checksumKey] == sum {
		return done, nil
	}
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, checksumKey, sum)
	_, err = s.client.ConfigMaps(key.Namespace).Update(ctx, configMap, metav1.UpdateOptions{})
	return done, err
}
