package stowtest

import (
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const requestLogSize = 10_000

// Request describes a request that reached the server.
type Request struct {
	Time time.Time
	// Verb is as in [Match].
	Verb string
	// Resource is empty for discovery.
	Resource                     schema.GroupVersionResource
	Namespace, Name, Subresource string
	Path                         string
	// Query must not be changed.
	Query url.Values
}

// Requests returns those of the last 10,000 requests that match, oldest first.
func (s *Server) Requests(m Match) []Request {
	m.check()
	s.mu.Lock()
	defer s.mu.Unlock()
	var matching []Request
	for _, r := range s.traffic.log {
		if m.matches(r) {
			matching = append(matching, r)
		}
	}
	return matching
}

// Stats is the load on a [Server].
type Stats struct {
	// Requests counts all since the server started, refused ones included.
	Requests        int
	OpenConnections int
	OpenWatches     int
	// PeakLists is the most lists that were in progress at once. A streaming
	// list counts until its initial objects are sent.
	PeakLists int
}

// Stats returns the present figures.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		Requests:        s.traffic.requests,
		OpenConnections: s.network.openConnections(),
		PeakLists:       s.traffic.peakLists,
	}
	for _, w := range s.watches {
		if w.started {
			stats.OpenWatches++
		}
	}
	return stats
}

// traffic is guarded by Server.mu.
type traffic struct {
	log              []Request
	requests         int
	lists, peakLists int
}

func (t *traffic) record(req *request) {
	t.requests++
	if len(t.log) == requestLogSize {
		t.log = t.log[1:]
	}
	t.log = append(t.log, req.Request)
	if req.Verb == verbList || req.streamingList() {
		req.listing = true
		t.lists++
		t.peakLists = max(t.peakLists, t.lists)
	}
}

func (t *traffic) endList(req *request) {
	if req.listing {
		req.listing = false
		t.lists--
	}
}
