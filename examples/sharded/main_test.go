package main

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubestow/kubestow/stowtest"
)

func TestALabelledConfigMapGetsItsChecksum(t *testing.T) {
	server := stowtest.NewServer()
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := server.WriteKubeconfig(kubeconfig); err != nil {
		t.Fatal(err)
	}
	labelled := metav1.ObjectMeta{Namespace: "shop", Name: "settings", Labels: map[string]string{checksumKey: "true"}}
	if err := server.Put(&corev1.ConfigMap{ObjectMeta: labelled}); err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	result := make(chan error, 1)
	go func() { result <- run(ctx, kubeconfig, "ops") }()
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		stored, err := server.Get(corev1.SchemeGroupVersion.WithResource("configmaps"), "shop", "settings")
		return err == nil && len(stored.(*corev1.ConfigMap).Annotations[checksumKey]) == 64, err
	})
	stop()
	if runErr := <-result; err != nil || runErr != nil {
		t.Errorf("waiting gave %v, and the program %v", err, runErr)
	}
}
