// Package controller runs reconcile loops on a kubestow cache.
//
// A [Controller] holds a queue of keys, and calls its [Reconciler] for each.
// [Watch] fills the queue from a mirror's changes, and [Controller.Enqueue] from
// anywhere else. An [Election] runs controllers in one replica at a time.
//
// A key waits in the queue once, however often it is added, and is never
// reconciled by two workers at once.
package controller
