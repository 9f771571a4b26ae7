package sharding

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

// A lock is a shard's Lease, for client-go's leader election. Unlike client-go's own,
// it records the layout, and tells its term of each renewal and of a takeover.
type lock struct {
	group *group
	term  *term
	name  string
	lease *coordinationv1.Lease // As last read or written.
}

// Get implements resourcelock.Interface.
func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.group.requestTimeout())
	defer cancel()
	lease, err := l.group.leases.Get(ctx, l.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		l.term.dispossess()
	}
	if err != nil {
		return nil, nil, err
	}
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if record.HolderIdentity != l.Identity() {
		l.term.dispossess()
	}
	if err := l.group.checkLayout(lease); err != nil {
		return nil, nil, err
	}
	l.lease = lease
	// The elector looks for a change in these bytes. The record itself would hide
	// renewals that fall in the same second.
	state := lease.ResourceVersion
	if expired := l.term.expiredVersion.Load(); expired != nil && *expired == state {
		// The census has waited this Lease out, so the elector need not do so again.
		record.HolderIdentity, state = "", state+" expired"
	}
	return record, []byte(state), nil
}

// Create implements resourcelock.Interface.
func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, l.group.newLease(l.name, shardRole), record, func(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
		return l.group.leases.Create(ctx, lease, metav1.CreateOptions{})
	})
}

// Update implements resourcelock.Interface. It follows a Get or a Create.
func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, l.lease.DeepCopy(), record, func(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
		return l.group.leases.Update(ctx, lease, metav1.UpdateOptions{})
	})
}

func (l *lock) write(ctx context.Context, lease *coordinationv1.Lease, record resourcelock.LeaderElectionRecord,
	send func(context.Context, *coordinationv1.Lease) (*coordinationv1.Lease, error),
) error {
	ctx, cancel := context.WithTimeout(ctx, l.group.requestTimeout())
	defer cancel()
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	sent := time.Now() // No other replica can start to count before this.
	lease, err := send(ctx, lease)
	if err != nil {
		return err
	}
	l.lease = lease
	if record.HolderIdentity == l.Identity() {
		l.term.extend(sent.Add(l.group.RenewDeadline))
	}
	return nil
}

// release frees the Lease if this replica has it, so that the next need not wait.
func (l *lock) release(ctx context.Context) error {
	// A renewal that was cancelled may still land, and conflict with this.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity = ""
		return l.Update(ctx, *record)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// RecordEvent implements resourcelock.Interface, and records nothing.
func (l *lock) RecordEvent(string) {}

// Identity implements resourcelock.Interface.
func (l *lock) Identity() string { return l.group.identity }

// Describe implements resourcelock.Interface.
func (l *lock) Describe() string { return l.group.Namespace + "/" + l.name }
