// Package stowcache is controller-runtime's cache on kubestow. One line adopts it:
//
//	ctrl.NewManager(config, ctrl.Options{NewCache: stowcache.New})
//
// Every field of [cache.Options] keeps its meaning. Objects are held packed and
// decoded as they are read, and a read that cannot be served returns the cause as
// a [health.Error]. The [migration guide] lists each difference.
//
// [migration guide]: https://github.com/kubestow/kubestow/blob/main/docs/migrating-controller-runtime.md
package stowcache
