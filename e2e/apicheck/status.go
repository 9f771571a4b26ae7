package main

import (
	"time"

	"github.com/kubestow/kubestow/health"
)

// fullStatus is a cache whose status brings out every metric and optional field.
type fullStatus struct{}

func (fullStatus) Status() []health.Watch {
	failure := &health.Error{Cause: health.Unreadable, Resource: "pods", Namespace: "shop", Name: "web-0"}
	sizes := []health.Size{{Name: "shop", Objects: 1, Bytes: 1}}
	return []health.Watch{{
		Resource: "pods", State: health.Stale, LastError: failure, CurrentAsOf: time.Now().Add(-time.Hour),
		Sources:    []health.Source{{Namespace: "shop", LabelSelector: "app", FieldSelector: "spec.nodeName=a"}},
		Unreadable: []*health.Error{failure}, UnreadableCount: 1, Unpacked: "fake",
		Relists:     map[health.RelistCause]uint64{health.RelistExpired: 1},
		Errors:      map[health.Cause]uint64{health.Unreadable: 1},
		Subscribers: []health.Subscriber{{Name: "handler"}},
		Recent:      []health.Activity{{}},
		Measure:     func() health.Memory { return health.Memory{Bytes: 1, Namespaces: sizes, Objects: sizes} },
	}}
}
