package podsync

import (
	"cmp"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/kubestow/kubestow"
)

// Config says what [Run] keeps in step. The first four fields are required.
type Config struct {
	NodeName string
	Provider Provider
	// Cache holds the watches on pods, ConfigMaps and Secrets.
	Cache *kubestow.Cache
	// Client writes status and events, and finishes deletions.
	Client corev1client.CoreV1Interface

	// Workers is how many pods are worked on at once. The default is 10.
	Workers int
	// PollInterval is how often a provider that is no [Notifier] is asked for each
	// unfinished pod's status. The default is 5 seconds.
	PollInterval time.Duration
	// SweepInterval is how often the provider's pods are compared with the cluster's.
	// The default is a minute.
	SweepInterval time.Duration
	// Timeout limits each call to the provider, and each write. The default is a minute.
	Timeout time.Duration
	// Allocatable is the value of a variable that refers to a limit which its
	// container does not set. Give the Node's.
	Allocatable corev1.ResourceList
	// Recorder takes the events. By default they are written through Client.
	Recorder record.EventRecorder
}

func (c *Config) complete() error {
	switch {
	case c.NodeName == "":
		return errors.New("podsync: Config.NodeName is required")
	case c.Provider == nil:
		return errors.New("podsync: Config.Provider is required")
	case c.Cache == nil:
		return errors.New("podsync: Config.Cache is required")
	case c.Client == nil:
		return errors.New("podsync: Config.Client is required")
	case c.Workers < 0:
		return errors.New("podsync: Config.Workers must not be negative")
	case c.PollInterval < 0 || c.SweepInterval < 0 || c.Timeout < 0:
		return errors.New("podsync: the durations in Config must not be negative")
	}
	c.Workers = cmp.Or(c.Workers, 10)
	c.PollInterval = cmp.Or(c.PollInterval, 5*time.Second)
	c.SweepInterval = cmp.Or(c.SweepInterval, time.Minute)
	c.Timeout = cmp.Or(c.Timeout, time.Minute)
	return nil
}
