package stowtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/stowtest/internal/memconn"
)

// Config returns a new client configuration, without rate limits, that reaches
// the server through memory.
func (s *Server) Config() *rest.Config {
	config := configFor("http://stowtest.invalid")
	config.Dial = s.network.dial
	return config
}

// Listen also serves on a free port of 127.0.0.1, without authentication, and
// returns a configuration for it. Later calls return the same address. Real
// sockets do not work on fake time.
func (s *Server) Listen() (*rest.Config, error) {
	address, err := s.network.listen()
	if err != nil {
		return nil, fmt.Errorf("stowtest: listen: %w", err)
	}
	return configFor("http://" + address), nil
}

// WriteKubeconfig calls [Server.Listen] and writes a kubeconfig file by which
// other processes reach the server.
func (s *Server) WriteKubeconfig(path string) error {
	config, err := s.Listen()
	if err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(nil, kubeconfig, config.Host), 0o600)
}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: stowtest
clusters: [{name: stowtest, cluster: {server: %q}}]
users: [{name: stowtest, user: {}}]
contexts: [{name: stowtest, context: {cluster: stowtest, user: stowtest}}]
`

// Unreachable cuts every open connection and refuses new ones until heal is
// called. The port of [Server.Listen] stays reserved meanwhile, so connections
// to it are accepted and closed at once.
func (s *Server) Unreachable() (heal func()) {
	n := s.network
	n.mu.Lock()
	n.outages++
	n.mu.Unlock()
	n.cutAll()
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.outages--
	})
}

func configFor(host string) *rest.Config {
	return &rest.Config{
		Host: host,
		QPS:  -1,
		// Besides ignoring HTTP_PROXY, a Proxy function keeps the transport out
		// of client-go's global cache, which would outlive a synctest bubble.
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

// network owns the listeners, the connections and their goroutines.
type network struct {
	http    *http.Server
	memory  *memconn.Listener
	running sync.WaitGroup

	mu      sync.Mutex
	conns   map[net.Conn]struct{}
	address string
	outages int
	closed  bool
}

func newNetwork(handler http.HandlerFunc) *network {
	n := &network{memory: memconn.Listen(), conns: map[net.Conn]struct{}{}}
	n.http = &http.Server{Handler: handler, ConnState: n.track}
	n.serve(n.memory)
	return n
}

func (n *network) serve(l net.Listener) {
	n.running.Go(func() { _ = n.http.Serve(l) }) // It returns when closed.
}

func (n *network) track(c net.Conn, state http.ConnState) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch state {
	case http.StateNew:
		n.running.Add(1)
		n.conns[c] = struct{}{}
		if n.outages > 0 || n.closed {
			_ = c.Close()
		}
	case http.StateClosed:
		delete(n.conns, c)
		n.running.Done()
	}
}

func (n *network) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	n.mu.Lock()
	down := n.outages > 0 || n.closed
	n.mu.Unlock()
	if down {
		return nil, memconn.Refused()
	}
	return n.memory.Dial(ctx)
}

func (n *network) listen() (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return "", errors.New("the server is closed")
	}
	if n.address == "" {
		l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		n.address = l.Addr().String()
		n.serve(l)
	}
	return n.address, nil
}

func (n *network) openConnections() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.conns)
}

func (n *network) cutAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		_ = c.Close()
	}
}

func (n *network) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	_ = n.http.Close()
	n.running.Wait()
}
