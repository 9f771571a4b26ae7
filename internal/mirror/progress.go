package mirror

import (
	"context"
	"sync"

	"github.com/kubestow/kubestow/health"
)

// progress is what Run's goroutine shares with readers who wait for a version.
type progress struct {
	mu      sync.Mutex
	version string
	// trusted is false from a break until the server is heard from again. A
	// restore in between would make versions meaningless.
	trusted bool
	stopped bool
	changed chan struct{} // Made when someone waits.

	listsBegun, listDone uint64 // listDone is the number of the last committed list.
	owed                 debts

	target    string // The highest version that a reader is impatient for.
	relist    health.RelistCause
	interrupt context.CancelCauseFunc // Of the open watch.
	hurriedTo string                  // Its target, if it is a short one.
}

func (p *progress) current() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.version
}

func (p *progress) reached(version string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.has(version)
}

func (p *progress) has(version string) bool {
	return p.trusted && (p.version == version || IsBefore(version, p.version))
}

func (p *progress) advance(version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if version != "" {
		p.version = version
	}
	p.trusted = true
	p.settle()
}

func (p *progress) distrust() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trusted = false
}

// A listTicket records what a list can vouch for: whatever came before it began.
type listTicket struct{ number, unknowns uint64 }

func (p *progress) beginList() listTicket {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listsBegun++
	p.target, p.relist = "", ""
	p.owed.sinceList = ""
	return listTicket{p.listsBegun, p.owed.unknowns}
}

func (p *progress) finishList(ticket listTicket, version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version, p.trusted, p.listDone = version, true, ticket.number
	// Earlier versions may be from before a restore, and never come.
	p.owed.version, p.owed.resolved = p.owed.sinceList, max(p.owed.resolved, ticket.unknowns)
	p.settle()
}

// settle forgets what has been reached, and wakes those who wait.
func (p *progress) settle() {
	if p.target != "" && p.has(p.target) {
		p.target = ""
	}
	if p.owed.version != "" && p.has(p.owed.version) {
		p.owed.version = ""
	}
	p.broadcast()
}

func (p *progress) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broadcast()
}

func (p *progress) broadcast() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *progress) nextChange() <-chan struct{} {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.changed
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.broadcast()
}

func (p *progress) requestRelist(cause health.RelistCause) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.relist = cause
	p.interruptIfAsked()
}

func (p *progress) hurry(version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.has(version):
	case !isComparable(version) || !isComparable(p.version):
		p.relist = health.RelistFreshness
	case p.target == "" || IsBefore(p.target, version):
		p.target = version
	}
	p.interruptIfAsked()
}

func (p *progress) interruptIfAsked() {
	if p.interrupt != nil && (p.relist != "" || p.target != "" && (p.hurriedTo == "" || p.has(p.hurriedTo))) {
		p.interrupt(errInterrupted)
	}
}

func (p *progress) takeRequests() (target string, relist health.RelistCause) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.target, p.relist
}

func (p *progress) watchOpened(interrupt context.CancelCauseFunc, target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupt, p.hurriedTo = interrupt, target
	p.interruptIfAsked()
}

func (p *progress) watchClosed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupt = nil
}
