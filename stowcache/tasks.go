package stowcache

import "sync"

// tasks owns goroutines that must not begin before the cache starts.
type tasks struct {
	mu             sync.Mutex
	started, ended bool
	waiting        []func()
	running        sync.WaitGroup
}

// add reports false, and drops the task, once wait has been called.
func (t *tasks) add(task func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended:
		return false
	case t.started:
		t.running.Go(task)
	default:
		t.waiting = append(t.waiting, task)
	}
	return true
}

// start reports whether it is the first call.
func (t *tasks) start() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, task := range t.waiting {
		t.running.Go(task)
	}
	first := !t.started
	t.started, t.waiting = true, nil
	return first
}

func (t *tasks) wait() {
	t.mu.Lock()
	t.ended = true
	t.mu.Unlock()
	t.running.Wait()
}
