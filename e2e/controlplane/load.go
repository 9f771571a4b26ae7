package controlplane

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"strconv"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	bulkWriters = 32
	// bulkQueue is how many encoded objects may wait for each writer.
	bulkQueue = 8
)

// Load creates or replaces objects straight in etcd, one revision each, and
// creates their namespaces. That is fast, and keeps UIDs, managedFields and
// status. Nothing is validated. An object with no UID gets a new one, and a
// custom object must be in its CRD's storage version.
//
// Writes to one object keep their order. Load returns once the API server's
// watch cache has them all, or at once if the API server is down.
func Load[T Object](ctx context.Context, c *ControlPlane, objects iter.Seq[T]) error {
	return c.bulk(ctx, func(ctx context.Context, send func(write) error) error {
		seen := map[string]bool{"": true}
		for obj := range objects {
			if name := obj.GetNamespace(); !seen[name] {
				seen[name] = true
				if err := c.prepare(ctx, newNamespace(name), createIfAbsent, send); err != nil {
					return err
				}
			}
			if err := c.prepare(ctx, obj, put, send); err != nil {
				return err
			}
		}
		return nil
	})
}

// Delete removes objects straight from etcd, whatever their finalizers and
// grace periods, and waits as Load does. Absent objects are passed over.
func Delete[T Object](ctx context.Context, c *ControlPlane, objects iter.Seq[T]) error {
	return c.bulk(ctx, func(ctx context.Context, send func(write) error) error {
		for obj := range objects {
			if err := c.prepare(ctx, obj, remove, send); err != nil {
				return err
			}
		}
		return nil
	})
}

type operation int

const (
	put operation = iota
	createIfAbsent
	remove
)

type write struct {
	operation  operation
	resource   schema.GroupVersionResource
	key, value string
}

func (c *ControlPlane) prepare(ctx context.Context, obj Object, op operation, send func(write) error) error {
	if obj.GetName() == "" {
		return errors.New("an object has no name")
	}
	kind, err := c.storedKindOf(ctx, obj)
	if err != nil {
		return err
	}
	w := write{operation: op, resource: kind.resource, key: kind.key(obj)}
	if op != remove {
		value, err := kind.encode(obj)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", w.key, err)
		}
		w.value = string(value)
	}
	return send(w)
}

// apply returns the revision that the write made, or 0 if it changed nothing.
func (w write) apply(ctx context.Context, etcd *clientv3.Client) (int64, error) {
	txn, created := etcd.Txn(ctx), clientv3.CreateRevision(w.key)
	switch w.operation {
	case put:
		txn = txn.Then(clientv3.OpPut(w.key, w.value))
	case createIfAbsent:
		txn = txn.If(clientv3.Compare(created, "=", 0)).Then(clientv3.OpPut(w.key, w.value))
	case remove:
		txn = txn.If(clientv3.Compare(created, ">", 0)).Then(clientv3.OpDelete(w.key))
	}
	response, err := txn.Commit()
	if err != nil {
		return 0, fmt.Errorf("writing %s: %w", w.key, err)
	}
	if !response.Succeeded {
		return 0, nil
	}
	return response.Header.Revision, nil
}

// bulk applies what produce sends, and waits for the watch cache.
func (c *ControlPlane) bulk(ctx context.Context, produce func(ctx context.Context, send func(write) error) error) error {
	var mu sync.Mutex
	newest := map[schema.GroupVersionResource]int64{}

	err := c.withEtcd(func(etcd *clientv3.Client) error {
		group, ctx := errgroup.WithContext(ctx)
		var queues [bulkWriters]chan write
		for i := range queues {
			queues[i] = make(chan write, bulkQueue)
			group.Go(func() error {
				for w := range queues[i] {
					revision, err := w.apply(ctx, etcd)
					if err != nil {
						return err
					}
					mu.Lock()
					if revision > newest[w.resource] {
						newest[w.resource] = revision
					}
					mu.Unlock()
				}
				return nil
			})
		}
		err := produce(ctx, func(w write) error {
			select {
			case queues[crc32.ChecksumIEEE([]byte(w.key))%bulkWriters] <- w:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		for _, queue := range queues {
			close(queue)
		}
		if writeErr := group.Wait(); writeErr != nil {
			return writeErr
		}
		return err
	})
	if err != nil || !c.apiServer.running() {
		return err
	}
	for resource, revision := range newest {
		if err := c.awaitWatchCache(ctx, resource, revision); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) awaitWatchCache(ctx context.Context, resource schema.GroupVersionResource, revision int64) error {
	return eventually(ctx, "the watch cache of "+resource.Resource, func(ctx context.Context) error {
		// The selector keeps the answer empty, and keeps a cache that is not
		// ready from passing the request on to etcd.
		return c.client.Discovery().RESTClient().Get().
			AbsPath(apiPath(resource.GroupVersion()), resource.Resource).
			Param("resourceVersion", strconv.FormatInt(revision, 10)).
			Param("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan)).
			Param("fieldSelector", "metadata.name=no-such-object").
			Do(ctx).Error()
	})
}

func newNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
		Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
		Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
	}
}
