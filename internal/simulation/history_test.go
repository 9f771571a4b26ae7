package simulation

import (
	"path"
	"time"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
)

// A history is all that one run observed. It is plain data.
type history struct {
	// server has each state that the server passed through. An index is a moment.
	server []world
	// scopes has the keys that each source answers for.
	scopes       [][]string
	backlogLimit int64
	// disturbed has the namespaces that any fault has covered. The empty name is all.
	disturbed map[string]bool
	// adapter marks a history of event handlers and a store, and not of the native API.
	adapter bool
	// varies says that namespaces come and go, and sharded that they do so by shards.
	varies, sharded  bool
	namespaceChanges int
	uninstalled      bool   // Whether the kind has ever been removed from the server.
	deletedNamespace string // It was held when it was deleted.

	reads       []read
	subscribers []*subscriber
	idle        idle
	leftovers   leftovers
}

// A world has the objects that match the watch's selector, by "namespace/name".
type world map[string]object

// An object is one state of one object. The zero object is an absent one.
type object struct {
	uid, version string
	content      string // All of it but the version.
	unreadable   bool
}

func (o object) exists() bool { return o != object{} }

func namespaceOf(key string) string { return path.Dir(key) }

// A failure is what a caller can tell from an error. The zero failure is success.
type failure struct {
	text     string
	cause    health.Cause
	notFound bool
}

// An answer is the result of a Get. NotFound is the zero answer.
type answer struct {
	object
	err failure
}

// A listing is the result of a List of one namespace.
type listing struct {
	objects world
	err     failure
}

// A read is one call of Snapshot, and what the snapshot held.
type read struct {
	moment int
	held   map[string]bool // The namespaces that the cache was asked to mirror.
	// floors has, for some keys, the earliest moment that the read may show.
	floors map[string]int
	// mustServe marks a plain read of a mirror that had synced.
	mustServe bool
	// settled marks a read after the faults had been over for long enough.
	settled bool

	err        failure
	gets       map[string]answer
	getsAtExit map[string]answer // From the same snapshot, once the cache had closed.
	lists      map[string]listing

	// delivered is set where nothing was running. It has the number of events that
	// each subscriber that keeps up had been given.
	delivered map[string]int
	blocked   bool // Whether some subscriber was.

	status      health.Watch
	outageSince time.Time // Zero while the server is reachable.
	at          time.Time
}

// A subscriber is one stream of changes.
type subscriber struct {
	name      string
	resync    time.Duration
	joined    time.Time
	events    []event
	firstRead int  // The index of the first read that is known to follow its subscription.
	coalesced bool // Whether any of its changes were merged.
	stayed    bool // Whether it was there for the last read.
}

// An event is one change as it was delivered.
type event struct {
	change            kubestow.ChangeType
	key               string
	old, new          object
	initial, inferred bool
	table             object // What a snapshot had at delivery, where that was known.
	at                time.Time
}

// idle counts the requests in a period with no write, read or fault.
type idle struct {
	period                  time.Duration
	sources, lists, watches int
	probes                  int  // Lists of one object. One follows the first watch that has brought nothing.
	shortened               bool // Whether cut watches have led the cache to ask for shorter ones.
}

// leftovers counts what outlived its owner. Goroutines are counted by synctest,
// which fails a run that leaves one.
type leftovers struct{ subscribers, mirrors, watches, connections int }
