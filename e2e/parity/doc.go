// Package parity keeps stowtest true to the real kube-apiserver. Each scenario
// sends the same raw requests to both, and the two transcripts must be equal.
package parity
