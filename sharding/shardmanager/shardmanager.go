// Package shardmanager shards a controller-runtime manager.
//
// Give the coordinator's CacheOption to stowcache.NewWith, add [Runnable] to the
// manager, and pass each reconciler through [Reconciler]. Leave the manager's own
// leader election off, or only the leader would run its controllers.
package shardmanager

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubestow/kubestow/sharding"
)

// Runnable runs the coordinator along with a manager's controllers. So in a manager
// that elects a leader, a replica that runs no controllers takes no shards either.
func Runnable(c *sharding.Coordinator) manager.Runnable { return manager.RunnableFunc(c.Run) }

// Reconciler limits a reconciler to the requests of this replica's shards, as
// [sharding.Wrap] does.
func Reconciler(c *sharding.Coordinator, reconciler reconcile.Reconciler) reconcile.Reconciler {
	wrapped := sharding.Wrap(c, func(ctx context.Context, key types.NamespacedName) (reconcile.Result, error) {
		return reconciler.Reconcile(ctx, reconcile.Request{NamespacedName: key})
	})
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		return wrapped(ctx, request.NamespacedName)
	})
}

// Gained requests each object of a kind whenever this replica gains its shard. A
// controller of a kind that is cluster-scoped or held whole needs it. The reader is
// usually the manager's cache, and list is an empty list of the kind.
//
// The predicates of the controller's other watches do not apply.
func Gained(c *sharding.Coordinator, reader client.Reader, list client.ObjectList) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		go c.OnGain(ctx, func(gained func(types.NamespacedName) bool) error {
			objects := list.DeepCopyObject().(client.ObjectList)
			if err := reader.List(ctx, objects, client.UnsafeDisableDeepCopy); err != nil {
				return err
			}
			return meta.EachListItem(objects, func(item runtime.Object) error {
				object, err := meta.Accessor(item)
				if err != nil {
					return err
				}
				if key := (types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}); gained(key) {
					queue.Add(reconcile.Request{NamespacedName: key})
				}
				return nil
			})
		})
		return nil
	})
}
