package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/internal/workload"
)

// A cluster is a control plane whose pods churn. The writes go straight to etcd, so
// they carry on through every fault.
type cluster struct {
	plane  *controlplane.ControlPlane
	proxy  *controlplane.Proxy
	pods   []*corev1.Pod
	churn  *workload.Churn
	random *rand.Rand
	writes int
}

func startCluster(ctx context.Context, pods int, seed uint64) (*cluster, error) {
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return nil, err
	}
	c := &cluster{
		plane: plane, pods: slices.Collect(workload.Pods(seed, pods)),
		churn: workload.NewChurn(seed), random: rand.New(rand.NewPCG(seed, 0)),
	}
	// Pods grow apart over their first changes, and take more room in any mirror.
	// Aging them first keeps that from passing for a leak.
	for range 15 * pods {
		c.changeOne()
	}
	if err = controlplane.Load(ctx, plane, slices.Values(c.pods)); err == nil {
		c.proxy, err = plane.NewProxy()
	}
	if err != nil {
		return nil, errors.Join(err, plane.Close())
	}
	return c, nil
}

func (c *cluster) close() {
	c.proxy.Close()
	_ = c.plane.Close() // At worst a temporary folder stays.
}

// changeOne changes a pod, or one time in five replaces it. It stores nothing.
func (c *cluster) changeOne() (before, after *corev1.Pod) {
	i, change := c.random.IntN(len(c.pods)), c.churn.Change
	if c.random.IntN(5) == 0 {
		change = c.churn.Replace
	}
	before = c.pods[i]
	c.pods[i] = change(before)
	return before, c.pods[i]
}

// write stores 1,500 changes over a few seconds.
func (c *cluster) write(ctx context.Context) error {
	const batches, batchSize = 15, 100
	for range batches {
		var stored, deleted []*corev1.Pod
		for range batchSize {
			before, after := c.changeOne()
			if stored = append(stored, after); before.UID != after.UID {
				deleted = append(deleted, before)
			}
		}
		c.writes += len(stored) + len(deleted)
		err := errors.Join(
			controlplane.Load(ctx, c.plane, slices.Values(stored)),
			controlplane.Delete(ctx, c.plane, slices.Values(deleted)),
			sleep(ctx, 100*time.Millisecond))
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) digest(ctx context.Context) (digest, error) {
	var d digest
	list, err := c.plane.Client().CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		err = d.add(&list.Items[i])
	}
	return d, err
}

type step func(context.Context) error

// A fault is one round of the soak: churn, a disturbance, and more churn.
type fault struct {
	name  string
	steps []step
}

func (f fault) run(ctx context.Context) error {
	for _, step := range f.steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) faults() []fault {
	do := func(f func()) step { return func(context.Context) error { f(); return nil } }
	release := func(context.Context) error { return c.proxy.Release() }
	kill, start := do(c.plane.KillAPIServer), c.plane.StartAPIServer

	var backup controlplane.Backup
	var backedUp []*corev1.Pod
	backUp := func(ctx context.Context) (err error) {
		backedUp = slices.Clone(c.pods)
		backup, err = c.plane.BackUpEtcd(ctx)
		return err
	}
	restore := func(ctx context.Context) error {
		c.pods = backedUp
		return c.plane.RestoreEtcd(ctx, backup)
	}
	return []fault{
		{"cut", []step{c.write, do(c.proxy.Cut), c.write, release}},
		{"kill", []step{kill, c.write, start, c.write}},
		{"hold", []step{do(c.proxy.Hold), c.write, release, c.write}},
		{"restore", []step{backUp, c.write, kill, restore, c.write, c.write, start}}, // It reuses versions.
		{"compaction", []step{do(c.proxy.Hold), c.write, c.plane.Compact, release, c.write}},
		{"none", []step{c.write, c.write}},
	}
}
