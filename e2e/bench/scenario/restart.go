package scenario

import (
	"context"
	"net"
	"os"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// restart measures the sync of a program that ran before, and was away while 1% of
// the pods changed. A subject that can save its state is given a folder for it.
func (r *run) restart(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "kubestow-bench-state-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if r.Subject == job.Native {
		earlier, err := r.subject(ctx, Setup{Config: r.config, Resources: r.target.Resources, ListMode: r.ListMode, StateDir: dir})
		if err != nil {
			return err
		}
		earlier.Close()
	}
	last, err := r.change(max(1, r.target.Objects/100), 0)
	if err != nil {
		return err
	}

	var received atomic.Int64
	config := rest.CopyConfig(r.config)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &received}, err
	}
	if r.Scenario == job.RestartExpired {
		expiring := &link{resumed: make(chan struct{})}
		close(expiring.resumed)
		config = expiring.wrap(config)
	}
	if err := r.sync(ctx, Setup{Config: config, StateDir: dir}); err != nil {
		return err
	}
	r.figures[job.Received] = float64(received.Load())
	return r.verifyObject(ctx, last)
}

type countingConn struct {
	net.Conn
	received *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}
