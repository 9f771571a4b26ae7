package sharding

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection"
)

const (
	defaultShards = 24 // It divides evenly among 2, 3, 4, 6, 8 and 12 replicas.
	maxShards     = 1024
)

// Options configure a [Coordinator]. Give every replica the same.
type Options struct {
	// Namespace is where the Leases are. Name begins their names, and must be a DNS
	// label. Replicas with the same of both share the work.
	Namespace, Name string
	// Shards is the number of shards, and so the most replicas that can have work.
	// The default is 24. A replica whose number differs from the Leases' is refused.
	Shards int
	// Whole lists the namespaced resources that every replica holds whole.
	// Cluster-scoped ones always are.
	Whole []schema.GroupResource
	// FilterLocally does without the server's shardSelector even where it is honoured.
	// The server's hash puts names such as team-01 and team-02 in the same shard, and
	// the local one spreads them. Only the replica that creates the Leases decides.
	FilterLocally bool
	// These are as in client-go, and default to 15 s, 10 s and 2 s. A replica stops
	// work on a shard RenewDeadline after it last renewed the Lease, and another may
	// start after LeaseDuration, which must be whole seconds.
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

func (o *Options) complete() error {
	o.Shards = cmp.Or(o.Shards, defaultShards)
	o.LeaseDuration = cmp.Or(o.LeaseDuration, 15*time.Second)
	o.RenewDeadline = cmp.Or(o.RenewDeadline, 10*time.Second)
	o.RetryPeriod = cmp.Or(o.RetryPeriod, 2*time.Second)
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		return fmt.Errorf("invalid Namespace %q: %s", o.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Label(o.Name); len(problems) > 0 {
		return fmt.Errorf("invalid Name %q: %s", o.Name, strings.Join(problems, "; "))
	}
	switch {
	case o.Shards < 1 || o.Shards > maxShards:
		return fmt.Errorf("the number of Shards must be from 1 to %d, not %d", maxShards, o.Shards)
	case o.LeaseDuration%time.Second != 0:
		return fmt.Errorf("the LeaseDuration must be whole seconds, not %v", o.LeaseDuration)
	case o.LeaseDuration <= o.RenewDeadline:
		return fmt.Errorf("the LeaseDuration of %v must exceed the RenewDeadline of %v", o.LeaseDuration, o.RenewDeadline)
	case o.RetryPeriod < 0 || float64(o.RenewDeadline) <= leaderelection.JitterFactor*float64(o.RetryPeriod):
		return fmt.Errorf("the RetryPeriod of %v must be positive, and well below the RenewDeadline of %v", o.RetryPeriod, o.RenewDeadline)
	}
	return nil
}

// requestTimeout leaves time for a second try when a request hangs.
func (o *Options) requestTimeout() time.Duration { return o.RenewDeadline / 2 }
