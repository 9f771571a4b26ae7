// Package podsync tests the processnode example, and so package podsync, with a real
// scheduler and controller manager.
package podsync
