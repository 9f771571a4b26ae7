package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/kubestow/kubestow/e2e/controlplane"
)

// healingTime is how long the mirror may take to equal the server after a fault.
const healingTime = 60 * time.Second

func soak(ctx context.Context, duration time.Duration, pods int, seed uint64) error {
	fmt.Printf("Starting a control plane with %d pods.\n", pods)
	c, err := startCluster(ctx, pods, seed)
	if err != nil {
		return err
	}
	defer c.close()
	kubeconfig := filepath.Join(c.plane.Dir(), "soak.kubeconfig")
	if err := controlplane.WriteKubeconfig(kubeconfig, c.proxy.Config(c.plane.Config())); err != nil {
		return err
	}
	mirror, err := startSubject(ctx, kubeconfig)
	if err != nil {
		return err
	}
	defer mirror.stop()

	fmt.Printf("%7s  %-10s  %8s  %7s  %9s  %10s  %9s\n", "time", "fault", "writes", "relists", "live heap", "goroutines", "caught up")
	var samples []sample
	faults := c.faults()
	for start := time.Now(); time.Since(start) < duration || len(samples) < len(faults); {
		fault := faults[len(samples)%len(faults)]
		if err := fault.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", fault.name, err)
		}
		healed := time.Now()
		s, err := awaitEqual(ctx, c, mirror)
		if err != nil {
			return fmt.Errorf("after the fault %q: %w", fault.name, err)
		}
		samples = append(samples, s)
		fmt.Printf("%7s  %-10s  %8d  %7d  %5d KiB  %10d  %7.1f s\n", time.Since(start).Round(time.Second),
			fault.name, c.writes, s.Relists, s.Heap>>10, s.Goroutines, time.Since(healed).Seconds())
	}

	newcomer, err := startSubject(ctx, kubeconfig)
	if err != nil {
		return err
	}
	defer newcomer.stop()
	fresh, err := awaitEqual(ctx, c, newcomer)
	if err != nil {
		return fmt.Errorf("a fresh sync: %w", err)
	}
	fmt.Println("The mirror and its subscribers equal the server.")
	summary, err := judge(samples, fresh)
	fmt.Print(summary)
	return err
}

// awaitEqual returns the first sample in which the subject is at rest and equals the server.
func awaitEqual(ctx context.Context, c *cluster, mirror *subject) (sample, error) {
	deadline := time.Now().Add(healingTime)
	want, err := c.digest(ctx)
	if err != nil {
		return sample{}, err
	}
	for {
		s, err := mirror.sample()
		if err != nil || s.AtRest && s.Table == want && s.Fast == want.UIDs && s.Slow == want.UIDs {
			return s, err
		}
		if time.Now().After(deadline) {
			return s, fmt.Errorf("%s later the mirror has %+v, and the server %+v", healingTime, s, want)
		}
		if err := sleep(ctx, 500*time.Millisecond); err != nil {
			return s, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
