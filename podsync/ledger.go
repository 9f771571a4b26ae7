package podsync

import (
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An entry is what is known of one pod. It lasts until neither the cluster nor the
// provider has the pod.
type entry struct {
	id PodID
	// vouched says that the cache is new enough for the pod's absence to mean that
	// it was deleted: it has held the pod, or caught up after the provider listed it.
	vouched atomic.Bool
	// tracked says that the pod was heard of since work on it last began. The
	// ledger's lock guards it.
	tracked bool

	// The rest belongs to the worker that has the pod's UID from the queue.

	accepted bool              // Whether the provider was seen to hold the pod.
	applied  [sha256.Size]byte // The fingerprint of what it was last given.
	status   *corev1.PodStatus // Its last report. A final one is never replaced.
	failures [numSteps]failure
	secrets  redactor

	deadline  time.Time // When the grace period ends. Zero unless the pod is to stop.
	announced bool      // Whether StopPod has been told of that deadline.
	removed   bool      // Whether the provider is rid of the pod.
	finalized bool      // Whether the cluster has been told so.
}

// A ledger holds the entries.
type ledger struct {
	wake func(types.UID)

	mu     sync.Mutex
	byUID  map[types.UID]*entry
	byName map[types.NamespacedName][]types.UID
}

func newLedger(wake func(types.UID)) *ledger {
	return &ledger{wake: wake, byUID: map[types.UID]*entry{}, byName: map[types.NamespacedName][]types.UID{}}
}

func (id PodID) key() types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

// track returns a pod's entry, which it adds if need be. The caller must wake the pod.
func (l *ledger) track(id PodID) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byUID[id.UID]
	if e == nil {
		e = &entry{id: id}
		l.byUID[id.UID] = e
		l.byName[id.key()] = append(l.byName[id.key()], id.UID)
	}
	e.tracked = true
	return e
}

// begin returns the entry to work on, or nil.
func (l *ledger) begin(uid types.UID) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byUID[uid]
	if e != nil {
		e.tracked = false
	}
	return e
}

// forget drops an entry and wakes its successor, unless more work on it is due.
func (l *ledger) forget(e *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.tracked {
		return
	}
	key := e.id.key()
	delete(l.byUID, e.id.UID)
	l.byName[key] = slices.DeleteFunc(l.byName[key], func(uid types.UID) bool { return uid == e.id.UID })
	for _, uid := range l.byName[key] {
		l.wake(uid)
	}
	if len(l.byName[key]) == 0 {
		delete(l.byName, key)
	}
}

// hasNamesake reports whether the provider may hold another pod of the same name.
func (l *ledger) hasNamesake(id PodID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.byName[id.key()]) > 1
}

func (l *ledger) wakeIfKnown(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byUID[uid] != nil {
		l.wake(uid)
	}
}

func (l *ledger) entries() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byUID))
}
