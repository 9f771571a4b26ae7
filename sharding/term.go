package sharding

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"
)

// These are the causes with which a reconcile's context ends.
var (
	// ErrHandedOver means that the shard is moving to another replica, which waits.
	ErrHandedOver = errors.New("sharding: the shard is being handed over")
	// ErrShardLost means that the shard's Lease was not renewed in time, or was taken.
	ErrShardLost = errors.New("sharding: the shard's lease was lost")
)

// A term is one attempt to win a shard, and the time for which it is then held. A
// term that has ended never resumes.
type term struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup // The reconciles.
	open    bool           // Whether the cache has the shard. The Coordinator's lock guards it.

	deadline       atomic.Pointer[time.Time] // Nil until the Lease is won.
	expiry         *time.Timer               // Only the elector's goroutine sets it.
	expiredVersion atomic.Pointer[string]    // A version of the Lease that has run out.
}

func (t *term) isWon() bool { return t.deadline.Load() != nil }

// isLive reads the clock, because a process that wakes from a pause may get here
// before its timers fire. It reads the wall clock too, which counts a machine's sleep.
func (t *term) isLive() bool {
	if deadline := t.deadline.Load(); deadline != nil {
		if now := time.Now(); !now.Before(*deadline) || !now.Round(0).Before(*deadline) {
			t.end(ErrShardLost)
		}
	}
	return t.ctx.Err() == nil
}

func (t *term) extend(deadline time.Time) {
	if !t.isLive() {
		return
	}
	t.deadline.Store(&deadline)
	t.stopTimer()
	t.expiry = time.AfterFunc(time.Until(deadline), func() { t.end(ErrShardLost) })
}

func (t *term) stopTimer() {
	if t.expiry != nil {
		t.expiry.Stop()
	}
}

// dispossess says that the Lease is not this replica's.
func (t *term) dispossess() {
	if t.isWon() {
		t.end(ErrShardLost)
	}
}

// serve wins a shard and holds it until the term ends. The Lease is renewed until the
// reconciles have returned and the cache has let go, so ctx must outlast the term.
func (c *Coordinator) serve(ctx context.Context, number int, t *term) {
	log := klog.FromContext(ctx).WithValues("shard", number)
	lock := &lock{group: &c.group, term: t, name: c.group.shardName(number)}
	campaign, resign := context.WithCancel(klog.NewContext(ctx, log.V(2)))
	var campaigning sync.WaitGroup
	campaigning.Go(func() {
		// Config.complete has ruled out what would make this panic.
		leaderelection.RunOrDie(campaign, leaderelection.LeaderElectionConfig{
			Lock: lock, Name: lock.name,
			LeaseDuration: c.group.LeaseDuration, RenewDeadline: c.group.RenewDeadline, RetryPeriod: c.group.RetryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { c.openIfAllWon() },
				OnStoppedLeading: func() { t.end(ErrShardLost) },
			},
		})
	})

	<-t.ctx.Done()
	if cause := context.Cause(t.ctx); errors.Is(cause, ErrShardLost) {
		log.Error(cause, "Stopped work on a shard")
	}
	c.drain(t)
	resign()
	campaigning.Wait()
	t.stopTimer()
	if err := lock.release(ctx); err != nil {
		log.Error(err, "Could not release the lease, which will expire instead")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.terms, number)
}

// drain waits for the reconciles of a term that has ended, and then has the cache
// release its shard.
func (c *Coordinator) drain(t *term) {
	c.mu.Lock()
	wasOpen := t.open // Past this lock, the term is not opened and admits no one.
	c.mu.Unlock()
	if !wasOpen {
		return
	}
	t.running.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	t.open = false
	c.publish()
}
