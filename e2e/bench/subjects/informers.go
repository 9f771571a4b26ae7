package subjects

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	upstream "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/e2e/bench/scenario"
	"github.com/kubestow/kubestow/e2e/bench/subjects/bare"
	"github.com/kubestow/kubestow/informers"
)

// stowedFactory is clientGo with the import changed.
func stowedFactory(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	return onFactory(ctx, setup, func(client kubernetes.Interface) upstream.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(client, setup.Resync, informers.WithOptions(optionsFor(setup.ListMode)...))
	})
}

func stowedDynamicFactory(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	factory, err := informers.NewDynamicFactory(setup.Config, setup.Resync, informers.WithOptions(optionsFor(setup.ListMode)...))
	if err != nil {
		return nil, err
	}
	return onDynamicFactory(ctx, setup, factory)
}

// clientGo is client-go's factory as it comes.
func clientGo(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	return onFactory(ctx, setup, func(client kubernetes.Interface) upstream.SharedInformerFactory {
		return upstream.NewSharedInformerFactory(client, setup.Resync)
	})
}

// clientGoStripped adds the usual remedy: a transform that drops managedFields.
func clientGoStripped(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	strip := upstream.WithTransform(func(object any) (any, error) {
		if object, ok := object.(metav1.Object); ok {
			object.SetManagedFields(nil)
		}
		return object, nil
	})
	synced, err := onFactory(ctx, setup, func(client kubernetes.Interface) upstream.SharedInformerFactory {
		return upstream.NewSharedInformerFactoryWithOptions(client, setup.Resync, strip)
	})
	if err == nil {
		synced.DropsManagedFields = true
	}
	return synced, err
}

// clientGoUnstructured is client-go's dynamic factory.
func clientGoUnstructured(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	client, err := dynamic.NewForConfig(setup.Config)
	if err != nil {
		return nil, err
	}
	return onDynamicFactory(ctx, setup, dynamicinformer.NewDynamicSharedInformerFactory(client, setup.Resync))
}

func onDynamicFactory(ctx context.Context, setup scenario.Setup, factory dynamicinformer.DynamicSharedInformerFactory) (*scenario.Cache, error) {
	var all []cache.SharedIndexInformer
	for _, resource := range setup.Resources {
		all = append(all, factory.ForResource(resource).Informer())
	}
	return bare.Sync(setup, func() { factory.Start(ctx.Done()) }, all...)
}

// onFactory is one program for every factory. It reads pods through their lister.
func onFactory(ctx context.Context, setup scenario.Setup, newFactory func(kubernetes.Interface) upstream.SharedInformerFactory) (*scenario.Cache, error) {
	client, err := kubernetes.NewForConfig(setup.Config)
	if err != nil {
		return nil, err
	}
	factory := newFactory(client)
	generic, err := factory.ForResource(setup.Resources[0])
	if err != nil {
		return nil, err
	}
	synced, err := bare.Sync(setup, func() { factory.Start(ctx.Done()) }, generic.Informer())
	if err != nil || setup.Resources[0].Resource != "pods" {
		return synced, err
	}
	lister := factory.Core().V1().Pods().Lister()
	synced.Get = func(key types.NamespacedName) (metav1.Object, error) { return lister.Pods(key.Namespace).Get(key.Name) }
	synced.List = func(selector labels.Selector) (int, error) {
		pods, err := lister.List(selector)
		return len(pods), err
	}
	return synced, nil
}
