// Package stowtest is an in-process Kubernetes API server for tests. It speaks
// the real protocol over HTTP, so any client works with it unchanged, and it
// fails on demand in the ways that real servers, proxies and networks do.
//
//	server := stowtest.NewServer()
//	defer server.Close()
//	client := kubernetes.NewForConfigOrDie(server.Config())
//
//	heal := server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
//	// ... the code under test is now forbidden to touch pods ...
//	heal()
//
// Connections are in memory, so a server created inside a testing/synctest
// bubble runs on fake time. [Server.Listen] opens a port for other processes.
//
// It is a store with the API's protocol, not a cluster. It has no
// authentication, admission, defaulting, schema validation or garbage
// collection, and namespaces need not exist. Each version of a kind is stored
// apart, with no conversion. The only subresource is status. Server-side apply
// creates the object or merges into it: it tracks no field owners, so it never
// removes a field or reports a conflict.
package stowtest
