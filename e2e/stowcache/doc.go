// Package stowcache tests the controller-runtime adapter and its example on a real
// control plane.
package stowcache
