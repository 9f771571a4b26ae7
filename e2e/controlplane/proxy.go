package controlplane

import (
	"context"
	"io"
	"net"
	"sync"

	"k8s.io/client-go/rest"
)

// A Proxy is a link to the API server that a test can break. It passes TCP
// through untouched, so clients keep their own TLS, credentials and HTTP
// version. Its methods are safe for concurrent use.
type Proxy struct {
	address, target string
	workers         sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener       // nil while cut
	hangUp   context.CancelFunc // ends the connections that listener accepted
	released chan struct{}      // nil unless held; closed on release
}

// NewProxy starts a proxy in front of the API server. The caller closes it.
func (c *ControlPlane) NewProxy() (*Proxy, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	p := &Proxy{address: loopback(ports[0]), target: loopback(c.apiServerPort)}
	if err := p.Release(); err != nil {
		return nil, err
	}
	return p, nil
}

// Config returns a copy of config that goes through the proxy.
func (p *Proxy) Config(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + p.address
	return config
}

// Cut closes every connection and refuses new ones until Release. Bytes that
// were held are lost.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.hangUp()
		_ = p.listener.Close()
		p.listener = nil
	}
}

// Hold keeps connections open, and accepts new ones, but passes no bytes in
// either direction until Release.
func (p *Proxy) Hold() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released == nil {
		p.released = make(chan struct{})
	}
}

// Release undoes Cut and Hold.
func (p *Proxy) Release() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released != nil {
		close(p.released)
		p.released = nil
	}
	if p.listener != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, p.hangUp = context.WithCancel(context.Background())
	p.listener = listener
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(ctx, client) })
		}
	})
	return nil
}

// Close cuts the link for good, and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.Cut()
	p.workers.Wait()
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.workers.Go(func() { p.forward(ctx, server, client); cancel() })
	p.workers.Go(func() { p.forward(ctx, client, server); cancel() })
	<-ctx.Done()
}

// forward copies until either side fails. A hold delays the end of the stream
// as it does the bytes.
func (p *Proxy) forward(ctx context.Context, to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		p.mu.Lock()
		released := p.released
		p.mu.Unlock()
		if released != nil {
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
