// Package workload makes up realistic Kubernetes objects for tests and
// benchmarks.
//
// Each generator takes a seed and a count, and yields the same objects every
// time it is ranged over. Objects are made one at a time, so a million need not
// be held at once, and each is the caller's own to change. They come in no
// particular order, with a UID and no resource version. Every address in them
// is on loopback.
package workload
