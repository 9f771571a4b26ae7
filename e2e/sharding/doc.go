// Package sharding tests sharded replicas against a real control plane.
package sharding
