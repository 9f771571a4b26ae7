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

// Config describes a [Coordinator]. Give every replica the same.
type Config struct {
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

func (c *Config) complete() error {
	c.Shards = cmp.Or(c.Shards, defaultShards)
	c.LeaseDuration = cmp.Or(c.LeaseDuration, 15*time.Second)
	c.RenewDeadline = cmp.Or(c.RenewDeadline, 10*time.Second)
	c.RetryPeriod = cmp.Or(c.RetryPeriod, 2*time.Second)
	if problems := validation.IsDNS1123Label(c.Namespace); len(problems) > 0 {
		return fmt.Errorf("invalid Namespace %q: %s", c.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Label(c.Name); len(problems) > 0 {
		return fmt.Errorf("invalid Name %q: %s", c.Name, strings.Join(problems, "; "))
	}
	switch {
	case c.Shards < 1 || c.Shards > maxShards:
		return fmt.Errorf("the number of Shards must be from 1 to %d, not %d", maxShards, c.Shards)
	case c.LeaseDuration%time.Second != 0:
		return fmt.Errorf("the LeaseDuration must be whole seconds, not %v", c.LeaseDuration)
	case c.LeaseDuration <= c.RenewDeadline:
		return fmt.Errorf("the LeaseDuration of %v must exceed the RenewDeadline of %v", c.LeaseDuration, c.RenewDeadline)
	case c.RetryPeriod < 0 || float64(c.RenewDeadline) <= leaderelection.JitterFactor*float64(c.RetryPeriod):
		return fmt.Errorf("the RetryPeriod of %v must be positive, and well below the RenewDeadline of %v", c.RetryPeriod, c.RenewDeadline)
	}
	return nil
}

// requestTimeout leaves time for a second try when a request hangs.
func (c *Config) requestTimeout() time.Duration { return c.RenewDeadline / 2 }
