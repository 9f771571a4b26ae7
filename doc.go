// Package kubestow mirrors Kubernetes resources in memory, and reports what
// changes. It does the job of client-go's informers in a small part of the memory,
// by keeping each object as the bytes that the server sent, stored as a difference
// from a similar object, and decoding only what is read.
//
// A [Cache] holds a program's watches on one cluster. [Watch] returns a [Mirror]
// of one resource, which gives a [Snapshot] to read from and a stream of each
// [Change]. What they return is the caller's own to change, unless it was asked
// for as shared.
//
// An object that cannot be read never looks absent: a read that covers it returns
// a [health.Error], which is not NotFound.
//
// Programs built on client-go or controller-runtime need none of this API. See
// the packages informers and stowcache.
package kubestow
