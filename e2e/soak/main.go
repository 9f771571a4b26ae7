// Soak churns pods on a real control plane, with faults, and checks that a mirror
// stays equal to the server while its memory and goroutines stay flat.
//
//	go -C e2e run ./soak -duration 10m
//
// The mirror runs in a process of its own, with its readers and subscribers, so
// that the figures hold nothing of the load or of the checks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	duration := flag.Duration("duration", 10*time.Minute, "how long to run; each fault comes at least once")
	pods := flag.Int("pods", 5000, "how many pods to churn")
	seed := flag.Uint64("seed", 1, "the seed of the pods and their changes")
	kubeconfig := flag.String(subjectFlag, "", "run as the measured process, on this kubeconfig (used by soak itself)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case *kubeconfig != "":
		err = serveSamples(ctx, *kubeconfig)
	case *pods < 1 || flag.NArg() > 0:
		err = errors.New("it takes no arguments, and at least one pod")
	default:
		err = soak(ctx, *duration, *pods, *seed)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}
