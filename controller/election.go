package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

// ErrLeaseLost means that the leader could not renew its Lease in time.
var ErrLeaseLost = errors.New("controller: the leader's lease was lost")

// An Election chooses one replica of a program to lead, through a Lease and
// client-go's leader election.
type Election struct {
	// Client is usually a clientset's CoordinationV1. It needs the rights to get,
	// create and update the Lease.
	Client coordinationv1.LeasesGetter
	// Namespace and Name name the Lease.
	Namespace, Name string
	// Identity must differ between replicas. The default is the host's name and a UUID.
	Identity string
	// These are as in client-go, and default to 15 s, 10 s and 2 s. A Lease records
	// its duration in whole seconds.
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Lead waits until this replica holds the Lease, and then runs the tasks side by
// side. A task is usually a controller's Run method. If ctx ends first, Lead
// returns nil and runs nothing.
//
// The tasks' context ends when ctx does, or one of them fails. The Lease is renewed
// until all have returned, and is then released so that the next leader need not
// wait. Lead returns their errors.
//
// If the Lease is lost, the tasks' context ends, reconciles are cancelled with no
// grace period, and Lead returns [ErrLeaseLost]. The program should then exit.
func (e Election) Lead(ctx context.Context, tasks ...func(context.Context) error) error {
	terms := make(chan context.Context, 1)
	elector, lock, err := e.newElector(func(term context.Context) { terms <- term })
	if err != nil {
		return fmt.Errorf("controller: election %q: %w", e.Name, err)
	}

	// The campaign outlasts ctx, to hold the Lease while the tasks wind down.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	var campaigning sync.WaitGroup
	campaigning.Go(func() { elector.Run(campaign) })
	select {
	case term := <-terms:
		err = runTerm(ctx, term, tasks)
	case <-ctx.Done():
	}
	resign()
	campaigning.Wait()

	// client-go's ReleaseOnCancel would release a lost Lease before it told the
	// tasks, and they would run on for as long as that request hangs.
	if elector.IsLeader() && !errors.Is(err, ErrLeaseLost) {
		if err := e.release(ctx, lock); err != nil {
			klog.FromContext(ctx).Error(err, "Could not release the lease, which will expire instead", "lease", lock.Describe())
		}
	}
	return err
}

func (e *Election) newElector(lead func(term context.Context)) (*leaderelection.LeaderElector, resourcelock.Interface, error) {
	if err := e.complete(); err != nil {
		return nil, nil, err
	}
	lock := impatientLock{timeout: e.RenewDeadline / 2, Interface: &resourcelock.LeaseLock{
		Client:     e.Client,
		LeaseMeta:  metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name},
		LockConfig: resourcelock.ResourceLockConfig{Identity: e.Identity},
	}}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, Name: e.Name,
		LeaseDuration: e.LeaseDuration, RenewDeadline: e.RenewDeadline, RetryPeriod: e.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
	})
	return elector, lock, err
}

func (e *Election) complete() error {
	e.LeaseDuration = cmp.Or(e.LeaseDuration, 15*time.Second)
	e.RenewDeadline = cmp.Or(e.RenewDeadline, 10*time.Second)
	e.RetryPeriod = cmp.Or(e.RetryPeriod, 2*time.Second)
	if e.Identity == "" {
		host, _ := os.Hostname() // It is there for people to read. The UUID is enough.
		e.Identity = host + "_" + string(uuid.NewUUID())
	}
	if e.Client == nil {
		return errors.New("it needs a Client")
	}
	if problems := validation.IsDNS1123Label(e.Namespace); len(problems) > 0 {
		return fmt.Errorf("invalid Namespace %q: %s", e.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Subdomain(e.Name); len(problems) > 0 {
		return fmt.Errorf("invalid Name: %s", strings.Join(problems, "; "))
	}
	if e.LeaseDuration%time.Second != 0 {
		return fmt.Errorf("the LeaseDuration must be whole seconds, not %v", e.LeaseDuration)
	}
	return nil
}

func (e *Election) release(ctx context.Context, lock resourcelock.Interface) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.RenewDeadline)
	defer cancel()
	// A renewal that was cancelled may still land, and conflict with this.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != e.Identity {
			return err
		}
		record.HolderIdentity = ""
		return lock.Update(ctx, *record)
	})
}

// termKey finds, in a task's context, the context that ends when the Lease is lost.
// The task's own cannot tell that once a graceful stop has ended it.
type termKey struct{}

func runTerm(ctx, term context.Context, tasks []func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(context.WithValue(ctx, termKey{}, term))
	defer stop(nil)
	defer afterLeaseLost(ctx, func() { stop(ErrLeaseLost) })()

	errs := make([]error, len(tasks))
	var running sync.WaitGroup
	for i, task := range tasks {
		running.Go(func() {
			if errs[i] = task(ctx); errs[i] != nil {
				stop(errs[i])
			}
		})
	}
	running.Wait()
	if term.Err() != nil {
		errs = append(errs, ErrLeaseLost)
	}
	return errors.Join(errs...)
}

// afterLeaseLost is [context.AfterFunc] for the Lease that ctx runs under, if any.
func afterLeaseLost(ctx context.Context, f func()) (stop func() bool) {
	if term, ok := ctx.Value(termKey{}).(context.Context); ok {
		return context.AfterFunc(term, f)
	}
	return func() bool { return false }
}
