// Package cli tests the kubestow command as a built binary.
package cli
