package stowcache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

func ExampleNew() {
	config := ctrl.GetConfigOrDie()

	manager, err := ctrl.NewManager(config, ctrl.Options{NewCache: stowcache.New})
	if err != nil {
		log.Fatal(err)
	}
	// Add controllers as usual.
	log.Print(manager.Start(ctrl.SetupSignalHandler()))
}

func ExampleNewWith() {
	config := ctrl.GetConfigOrDie()

	manager, err := ctrl.NewManager(kubestow.TrackWrites(config), ctrl.Options{
		NewCache: stowcache.NewWith(
			kubestow.WithDecodedLimit(64<<20),
			kubestow.WithNamespaceSelector(labels.Set{"team": "shop"}.AsSelector()),
		),
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(manager.Start(ctrl.SetupSignalHandler()))
}

func ExampleReporter() {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{NewCache: stowcache.New})
	if err != nil {
		log.Fatal(err)
	}

	reporter, err := stowcache.Reporter(manager.GetCache())
	if err != nil {
		log.Fatal(err)
	}
	err = manager.AddReadyzCheck("cache", health.Ready(reporter, 5*time.Minute).Run)
	if err != nil {
		log.Fatal(err)
	}
}

// An object outside the cache's selector is NotFound there, just like one that is
// gone. A reader without a cache, such as a manager's GetAPIReader, tells them apart.
func Example_outsideTheSelector() {
	server := stowtest.NewServer()
	defer server.Close()
	if err := server.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "unlabelled"}}); err != nil {
		log.Panic(err)
	}
	apiReader, err := client.New(server.Config(), client.Options{})
	if err != nil {
		log.Panic(err)
	}
	cached, err := stowcache.New(server.Config(), cache.Options{DefaultLabelSelector: labels.Set{"managed": "yes"}.AsSelector()})
	if err != nil {
		log.Panic(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = cached.Start(ctx) }() // It fails only if it is called twice.
	cached.WaitForCacheSync(ctx)

	for _, name := range []string{"unlabelled", "deleted"} {
		key := client.ObjectKey{Namespace: "shop", Name: name}
		var pod corev1.Pod
		err := cached.Get(ctx, key, &pod)
		if apierrors.IsNotFound(err) {
			if err = apiReader.Get(ctx, key, &pod); err == nil {
				fmt.Println(key, "is outside the selector")
			}
		}
		if apierrors.IsNotFound(err) {
			fmt.Println(key, "is gone")
		}
	}
	// Output:
	// shop/unlabelled is outside the selector
	// shop/deleted is gone
}
