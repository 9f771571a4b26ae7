package wire

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Pager reads the pages of one list. A server compresses a page more slowly than
// it can be read, so the Pager asks for the next as soon as it has the token, which
// most kinds send first. That page waits, compressed, in the transport's window.
type Pager struct {
	endpoint *Endpoint
	ahead    *pageAhead
	refused  bool // A server that has refused a page is asked for one at a time.
}

type pageAhead struct {
	token    string
	cancel   context.CancelFunc
	done     chan struct{}
	response *response
	err      error
}

// NewPager returns a Pager, which the caller must Close.
func (e *Endpoint) NewPager() *Pager { return &Pager{endpoint: e} }

// List is Endpoint.List. Only the continue token may differ from call to call.
func (p *Pager) List(ctx context.Context, options metav1.ListOptions, each func(*Object) error) (metav1.ListMeta, error) {
	if p.ahead == nil || p.ahead.token != options.Continue {
		p.Close()
		p.request(ctx, options)
	}
	page := p.ahead
	p.ahead = nil
	defer page.cancel()
	if <-page.done; page.err != nil {
		p.refused = true
		return metav1.ListMeta{}, page.err
	}
	return p.endpoint.readPage(page.response, each, func(token string) {
		if token != "" && p.ahead == nil && page.response.isGzip && !p.refused {
			options.Continue = token
			p.request(ctx, options)
		}
	})
}

func (p *Pager) request(ctx context.Context, options metav1.ListOptions) {
	ctx, cancel := context.WithCancel(ctx)
	page := &pageAhead{token: options.Continue, cancel: cancel, done: make(chan struct{})}
	p.ahead = page
	go func() {
		defer close(page.done)
		page.response, page.err = p.endpoint.requestPage(ctx, options)
	}()
}

// Close ends the request for a page that will not be read.
func (p *Pager) Close() {
	if page := p.ahead; page != nil {
		p.ahead = nil
		page.cancel()
		if <-page.done; page.err == nil {
			page.response.close()
		}
	}
}
