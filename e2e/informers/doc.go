// Package informers tests the client-go adapter, and its example, on a real
// control plane.
package informers
