package health_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func Example() {
	server := stowtest.NewServer()
	defer server.Close()
	server.Inject(stowtest.Match{Resource: "secrets"}, stowtest.Status(http.StatusForbidden))
	cache, err := kubestow.New(server.Config())
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()
	ready := health.Ready(cache, 5*time.Minute) // An http.Handler, for /readyz.

	ctx := context.Background()
	secrets, err := kubestow.Watch[corev1.Secret](ctx, cache, kubestow.InBackground())
	if err != nil {
		log.Panic(err)
	}
	_, err = secrets.Snapshot(ctx)
	fmt.Println("cause:", health.CauseOf(err))
	fmt.Println("state:", secrets.Status().State)
	fmt.Println("ready:", ready.Run(nil) == nil)
	// Output:
	// cause: Forbidden
	// state: Failing
	// ready: false
}
