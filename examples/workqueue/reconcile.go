package main

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// sourceLabel names the SharedConfig that a ConfigMap is a copy of.
const sourceLabel = "example.com/shared-config"

func (c *controller) reconcile(ctx context.Context, name string) error {
	// An unreadable SharedConfig is an error here, and so never costs its copies.
	wanted, err := c.wantedCopies(name)
	if err != nil {
		return err
	}
	// Of all the cluster's ConfigMaps, this decodes only the copies.
	copies, err := c.configMaps.List(labels.SelectorFromSet(labels.Set{sourceLabel: name}))
	if err != nil {
		return err
	}
	var errs []error
	for _, existing := range copies {
		errs = append(errs, c.correct(ctx, existing, wanted[existing.Namespace]))
		delete(wanted, existing.Namespace)
	}
	for namespace, missing := range wanted {
		_, err := c.client.CoreV1().ConfigMaps(namespace).Create(ctx, missing, metav1.CreateOptions{})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// wantedCopies returns the copies that should exist, by namespace.
func (c *controller) wantedCopies(name string) (map[string]*corev1.ConfigMap, error) {
	object, exists, err := c.configs.GetByKey(name)
	if err != nil || !exists {
		return nil, err
	}
	config := object.(*SharedConfig)
	namespaces, err := c.namespaces.List(labels.SelectorFromSet(config.NamespaceLabels))
	if err != nil {
		return nil, err
	}
	wanted := map[string]*corev1.ConfigMap{}
	for _, namespace := range namespaces {
		if namespace.DeletionTimestamp == nil {
			metadata := metav1.ObjectMeta{Namespace: namespace.Name, Name: name, Labels: labels.Set{sourceLabel: name}}
			wanted[namespace.Name] = &corev1.ConfigMap{ObjectMeta: metadata, Data: config.Data}
		}
	}
	return wanted, nil
}

// correct updates a copy, or deletes it if none is wanted.
func (c *controller) correct(ctx context.Context, existing, wanted *corev1.ConfigMap) error {
	client := c.client.CoreV1().ConfigMaps(existing.Namespace)
	if wanted == nil {
		return client.Delete(ctx, existing.Name, *metav1.NewPreconditionDeleteOptions(string(existing.UID)))
	}
	if maps.Equal(existing.Data, wanted.Data) {
		return nil
	}
	updated := existing.DeepCopy() // What a lister returns is shared.
	updated.Data = wanted.Data
	_, err := client.Update(ctx, updated, metav1.UpdateOptions{})
	return err
}
