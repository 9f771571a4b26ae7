package nslifecycle

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// marks are the admitted deletions that the cache may not reflect. They have no
// limit by count: there is one for each namespace deleted within the cache's lag, or
// within a request timeout and a sweep where the deletion failed.
type marks struct {
	mu     sync.RWMutex
	byName map[string]deadlines
}

// deadlines has, for each UID of a name, the time by which its deletion has either
// happened or failed. The empty UID stands for one that is not known.
type deadlines map[types.UID]time.Time

func (m *marks) add(name string, uid types.UID, deadline time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName == nil {
		m.byName = map[string]deadlines{}
	}
	if m.byName[name] == nil {
		m.byName[name] = deadlines{}
	}
	if deadline.After(m.byName[name][uid]) {
		m.byName[name][uid] = deadline
	}
}

func (m *marks) has(name string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byName[name] != nil
}

func (m *marks) len() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.byName)
}

// expired returns the names that have a deadline before now.
func (m *marks) expired(now time.Time) (names []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, deadlines := range m.byName {
		for _, deadline := range deadlines {
			if deadline.Before(now) {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

func (m *marks) removeSeen(name string, seen types.UID) {
	m.remove(name, func(uid types.UID, _ time.Time) bool { return uid == seen })
}

func (m *marks) removeExpired(name string, now time.Time) {
	m.remove(name, func(_ types.UID, deadline time.Time) bool { return deadline.Before(now) })
}

func (m *marks) remove(name string, matches func(types.UID, time.Time) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if maps.DeleteFunc(m.byName[name], matches); len(m.byName[name]) == 0 {
		delete(m.byName, name)
	}
	if len(m.byName) == 0 {
		m.byName = nil // A map never shrinks, and a mass deletion makes it large.
	}
}
