package demo

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

const (
	seed = 1
	// Each tick of the churn touches a batch of pods. It replaces one, and updates the rest.
	tick, batch = 20 * time.Millisecond, 10
)

func podsResource() schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource("pods")
}

// A cluster is a server of pods on loopback.
type cluster struct {
	server *stowtest.Server
	url    string
	keys   []types.NamespacedName
}

// A version is one state of one pod.
type version struct {
	Key             types.NamespacedName
	ResourceVersion string
}

func newCluster(ctx context.Context, pods int, advance func(share float64)) (*cluster, error) {
	c := &cluster{server: stowtest.NewServer()}
	config, err := c.server.Listen()
	for pod := range workload.Pods(seed, pods) {
		if err = errors.Join(err, ctx.Err(), c.server.Put(pod)); err != nil {
			c.server.Close()
			return nil, err
		}
		c.keys = append(c.keys, keyOf(pod))
		advance(float64(len(c.keys)) / float64(pods))
	}
	c.url = config.Host
	return c, nil
}

// churn changes pods for a time. It returns the number of changes, and the last.
func (c *cluster) churn(ctx context.Context, duration time.Duration, advance func(share float64)) (changes int, last version, _ error) {
	churn, random := workload.NewChurn(seed), rand.New(rand.NewPCG(seed, seed))
	start, revision := time.Now(), c.server.Revision()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for last == (version{}) || time.Since(start) < duration {
		for i := range batch {
			key := &c.keys[random.IntN(len(c.keys))]
			if err := c.touch(key, churn, i == batch-1); err != nil {
				return 0, last, err
			}
			last = version{*key, strconv.FormatInt(c.server.Revision(), 10)}
		}
		advance(float64(time.Since(start)) / float64(duration))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return 0, last, ctx.Err()
		}
	}
	return int(c.server.Revision() - revision), last, nil
}

// touch updates a pod, or replaces it and its key.
func (c *cluster) touch(key *types.NamespacedName, churn *workload.Churn, replace bool) error {
	stored, err := c.server.Get(podsResource(), key.Namespace, key.Name)
	if err != nil {
		return err
	}
	pod := stored.(*corev1.Pod) // As asked for.
	if !replace {
		return c.server.Put(churn.Change(pod))
	}
	next := churn.Replace(pod)
	*key = keyOf(next)
	return errors.Join(c.server.Delete(pod), c.server.Put(next))
}

func (c *cluster) contents() (sum contents, _ error) {
	for _, key := range c.keys {
		stored, err := c.server.Get(podsResource(), key.Namespace, key.Name)
		if err != nil {
			return sum, err
		}
		if err := sum.add(stored.(*corev1.Pod)); err != nil { // As asked for.
			return sum, err
		}
	}
	return sum, nil
}

// contents stands for every field of a set of pods, in any order.
type contents struct {
	Pods   int
	Digest [sha256.Size]byte
}

func (c *contents) add(pod *corev1.Pod) error {
	encoded, err := pod.Marshal()
	digest := sha256.Sum256(encoded)
	subtle.XORBytes(c.Digest[:], c.Digest[:], digest[:])
	c.Pods++
	return err
}

func keyOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
