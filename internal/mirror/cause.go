package mirror

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

type timeoutError struct{ message string }

func (e *timeoutError) Error() string { return e.message }

func classify(err error) health.Cause {
	if _, ok := errors.AsType[*wire.ResponseError](err); ok {
		return health.BadResponse
	}
	if meta.IsNoMatchError(err) {
		return health.KindNotServed
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		if errors.Is(err, errNoMarker) {
			return health.BadResponse
		}
		return health.Unreachable
	}
	switch status.Status().Code {
	case http.StatusUnauthorized:
		return health.Unauthorized
	case http.StatusForbidden:
		return health.Forbidden
	case http.StatusNotFound:
		return health.KindNotServed
	case http.StatusTooManyRequests:
		return health.Throttled
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return health.Unreachable // What a load balancer or the aggregator says for an absent server.
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUnprocessableEntity:
		return health.Rejected
	default:
		return health.ServerError
	}
}

// oftenPasses reports whether a failure is worth retrying before a caller is told.
func oftenPasses(cause health.Cause, err error) bool {
	switch cause {
	case health.Forbidden, health.Unauthorized, health.Rejected:
		return false
	case health.Unreachable:
		_, timedOut := errors.AsType[*timeoutError](err)
		op, isOp := errors.AsType[*net.OpError](err)
		return !timedOut && (!isOp || op.Op != "dial")
	default:
		return true
	}
}

// brokenOff words the end of a watch that had been working.
func brokenOff(err error) error {
	if _, ok := errors.AsType[*wire.ResponseError](err); ok {
		return err
	}
	return fmt.Errorf("the connection broke: %w", err)
}

// withoutURL drops the request's URL from err. It differs on each retry, and its
// selectors are known.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok && !errors.Is(e.Err, io.EOF) {
		return e.Err
	}
	return err
}

func isStatus(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func isTooLarge(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) ||
		apierrors.IsTimeout(err) && strings.Contains(err.Error(), "Too large resource version")
}

// IsBefore reports whether both versions can be ordered, and a comes first.
func IsBefore(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

func isComparable(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}
