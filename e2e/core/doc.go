// Package core tests the native API on a real control plane.
package core
