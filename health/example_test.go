package health_test

import (
	"errors"
	"fmt"

	"github.com/kubestow/kubestow/health"
)

func ExampleCauseOf() {
	// As a read returns it, here with hostile text from the server.
	var err error = &health.Error{
		Cause: health.Forbidden, Verb: "list", Resource: "pods", Namespace: "shop", Err: errors.New("no\n\x1b[2J"),
	}
	if health.CauseOf(fmt.Errorf("reconciling: %w", err)) == health.Forbidden {
		fmt.Println(err)
	}
	// Output: cannot list pods in namespace "shop": forbidden (grant this client list and watch on pods): no\n\x1b[2J
}
