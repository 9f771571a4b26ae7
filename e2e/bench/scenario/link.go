package scenario

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const expired = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure",` +
	`"message":"too old resource version","reason":"Expired","code":410}}` + "\n"

// A link sits between a cache and the server. It times the arrival of events, and
// can make the cache's watch expire.
type link struct {
	next http.RoundTripper

	mu      sync.Mutex
	watch   *watchBody
	resumed chan struct{} // From interrupt until a watch has been refused.
	first   time.Time     // The first read since the last call of arrival, if any.
	last    time.Time
}

func (l *link) wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		l.next = next
		return l
	})
	return config
}

// interrupt ends the open watch as a time-out does. The next waits for resume,
// and is then told that its version has expired.
func (l *link) interrupt() (resume func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watch == nil {
		return nil, false
	}
	resumed := make(chan struct{})
	l.resumed = resumed
	l.watch.ended.Store(true)
	_ = l.watch.Close()
	return func() { close(resumed) }, true
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	if !query.Has("watch") {
		return l.next.RoundTrip(request)
	}
	l.mu.Lock()
	resumed := l.resumed
	l.resumed = nil
	l.mu.Unlock()
	if resumed != nil {
		<-resumed
		if !query.Has("sendInitialEvents") { // That is a relist already.
			header := http.Header{"Content-Type": {"application/json"}}
			return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(expired)), Request: request}, nil
		}
	}
	response, err := l.next.RoundTrip(request)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.watch = &watchBody{ReadCloser: response.Body, link: l}
		response.Body = l.watch
	}
	return response, err
}

// arrival returns when the event that is being handled began to arrive. It is
// exact while events come no more than two at a time.
func (l *link) arrival() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.first
	if l.first = (time.Time{}); first.IsZero() {
		return l.last
	}
	return first
}

type watchBody struct {
	io.ReadCloser
	link  *link
	ended atomic.Bool
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.ended.Load() {
		return 0, io.EOF
	}
	b.link.mu.Lock()
	defer b.link.mu.Unlock()
	if b.link.last = time.Now(); b.link.first.IsZero() {
		b.link.first = b.link.last
	}
	return n, err
}
