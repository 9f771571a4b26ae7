// Package podsync keeps a [Provider]'s pods in step with the pods that are bound to
// one node, as a virtual kubelet does.
//
// [Run] creates each pod in the provider with its environment resolved, writes its
// status back, and stops it within its grace period when it is deleted. A pod is
// known by its UID: one that is recreated under the same name is another pod, and
// starts only once its predecessor has left the provider.
//
// Nothing is removed because it could not be read. A pod counts as gone only when
// the cache saw it go, or when an up-to-date snapshot lacks it.
//
// Registering the Node and keeping its Lease are left to the caller. The program in
// examples/processnode does both.
package podsync
