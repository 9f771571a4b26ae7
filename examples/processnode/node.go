package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

const (
	// marker is the key of the Node's label and of its taint.
	marker   = "processnode"
	loopback = "127.0.0.1"

	heartbeatInterval = 10 * time.Second
	leaseSeconds      = 40
)

var errForeignNode = errors.New("it exists, and was not made by processnode")

// A node keeps a Node registered and its Lease renewed.
type node struct {
	name   string
	client kubernetes.Interface
}

// capacity is nominal, since nothing enforces requests or limits.
func capacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
}

// register returns after the first heartbeat that works.
func (n *node) register(ctx context.Context) error {
	for {
		err := n.heartbeat(ctx)
		if err == nil || errors.Is(err, errForeignNode) {
			return err
		}
		klog.ErrorS(err, "Cannot register the node; will retry")
		if !sleep(ctx, 2*time.Second) {
			return ctx.Err()
		}
	}
}

func (n *node) keepAlive(ctx context.Context) error {
	for sleep(ctx, heartbeatInterval) {
		if err := n.heartbeat(ctx); errors.Is(err, errForeignNode) {
			return err
		} else if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "A heartbeat failed; will retry")
		}
	}
	return nil
}

func (n *node) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatInterval)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := n.ensureReady(ctx)
		if err != nil {
			return fmt.Errorf("node %q: %w", n.name, err)
		}
		return n.renewLease(ctx, node)
	})
}

func (n *node) ensureReady(ctx context.Context) (*corev1.Node, error) {
	nodes := n.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, n.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		node, err = nodes.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{
				marker: "true", corev1.LabelHostname: n.name, corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH,
			}},
			Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: marker, Value: "true", Effect: corev1.TaintEffectNoSchedule}}},
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}
	if node.Labels[marker] != "true" {
		return nil, errForeignNode
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return node, nil
	}
	now := metav1.Now()
	node.Status = corev1.NodeStatus{
		Capacity: capacity(), Allocatable: capacity(),
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}},
		NodeInfo:  corev1.NodeSystemInfo{OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH},
		Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "ProcessNodeReady", LastHeartbeatTime: now, LastTransitionTime: now,
		}},
	}
	return nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
}

func (n *node) renewLease(ctx context.Context, node *corev1.Node) error {
	leases := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	renewed := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            n.name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: n.name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &n.name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro()),
		},
	}
	lease, err := leases.Get(ctx, n.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, renewed, metav1.CreateOptions{})
	} else if err == nil {
		lease.OwnerReferences, lease.Spec = renewed.OwnerReferences, renewed.Spec
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
