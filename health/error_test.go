package health_test

import (
	"errors"
	"testing"

	"github.com/kubestow/kubestow/health"
)

func TestAnErrorIsOneLineThatIsSafeToPrint(t *testing.T) {
	err := &health.Error{Cause: health.Forbidden, Verb: "list", Resource: "pods", Namespace: "shop", Err: errors.New("no\n\x1b[2J")}
	const want = `cannot list pods in namespace "shop": forbidden (grant this client list and watch on pods): no\n\x1b[2J`
	if err.Error() != want {
		t.Errorf("got  %s\nwant %s", err, want)
	}
}
