package reflector

import (
	"math/rand/v2"
	"time"
)

const (
	// A server sends a bookmark each minute, so a watch that has been silent for
	// bookmarkSilence has stalled, or the server has nothing newer to tell.
	bookmarkSilence = 135 * time.Second
	// A watch that is silent watchGrace past its time-out has stalled too. A busy server
	// may queue a request for that long before its time-out starts.
	watchGrace = 15 * time.Second
	// The server sends a bookmark 2 s before a watch ends, so a watch this short
	// tells its version within a second.
	shortWatch      = 3 * time.Second
	shortWatchGrace = 2 * time.Second

	// A proxy may hold a request while the server is away. No restore is as quick as heldOpen.
	heldOpen = 5 * time.Second

	// So many watches in a row, cut after the same silence, show a proxy's limit. It is
	// kept to for idleLimitLife, and then tried again.
	cutsToLearn   = 3
	idleLimitLife = time.Hour
	// So many stalls, and no sign of anything else, show a server that ignores time-outs.
	stallsToLearn = 2

	// Silence from a server that sends no bookmarks is trusted for firstBlindPeriod. That
	// doubles with each list that finds nothing missing, so many times.
	firstBlindPeriod  = 10 * time.Minute
	maxBlindDoublings = 5
)

// longWatch is for a server whose bookmarks show that a watch is alive. client-go's last
// from 5 to 10 minutes.
func longWatch() time.Duration { return 9*time.Minute + rand.N(time.Minute) }

// timedWatch is for where only its end on time shows that.
func timedWatch() time.Duration { return 90*time.Second + rand.N(30*time.Second) }

// pace learns how long watches should last.
type pace struct {
	// regular is set while bookmarks come in the course of a watch, and not only at its end.
	regular      bool
	hasBookmarks bool
	endsOnTime   bool
	stalls       int
	vainLists    int // Those in a row that were made for freshness, and found no change.
	// overlaps is set once a watch has brought nothing. An API server sends no bookmark
	// for the version that a watch began at, so on a quiet kind one must begin before it.
	overlaps bool
	lastOpen time.Duration // How long the last watch took to open.

	idleLimit time.Duration
	cuts      int
	cutAt     time.Time
}

func (p *pace) timeout(bookmarks bool) time.Duration {
	timeout := timedWatch()
	if p.regular && bookmarks {
		timeout = longWatch()
	}
	if p.cuts >= cutsToLearn && time.Since(p.cutAt) < idleLimitLife {
		timeout = min(timeout, max(p.idleLimit*9/10, shortWatch))
	}
	return timeout
}

func (p *pace) blindPeriod() time.Duration {
	return firstBlindPeriod << min(p.vainLists, maxBlindDoublings)
}

// ignoresTimeouts reports whether silence says nothing of this server's watches.
func (p *pace) ignoresTimeouts() bool {
	return !p.hasBookmarks && !p.endsOnTime && p.stalls >= stallsToLearn
}

// wasHeld records how long a watch took to open, and reports whether that is long enough
// for a restore, and unlike this server.
func (p *pace) wasHeld(took time.Duration) bool {
	usual := p.lastOpen
	p.lastOpen = took
	return took > heldOpen+2*usual
}

// cut records a watch that was ended early, after so long a silence.
func (p *pace) cut(idle time.Duration) {
	if (idle-p.idleLimit).Abs() > idle/10 || idle < shortWatch {
		p.cuts = 0
	}
	p.idleLimit, p.cuts, p.cutAt = idle, p.cuts+1, time.Now()
}

// outlasted records a silence that nothing cut.
func (p *pace) outlasted(idle time.Duration) {
	if idle > p.idleLimit*11/10 {
		p.cuts = 0
	}
}
