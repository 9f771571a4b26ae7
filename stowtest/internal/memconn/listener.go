package memconn

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
)

const network = "memory"

type address struct{}

func (address) Network() string { return network }
func (address) String() string  { return network }

// Listener is a [net.Listener] for the connections made by its Dial method.
type Listener struct {
	dialed chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Listen returns a new Listener.
func Listen() *Listener {
	return &Listener{dialed: make(chan net.Conn), closed: make(chan struct{})}
}

// Refused returns the error of dialing a port where nothing listens.
func Refused() error {
	return &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

// Dial connects to l. It fails with [Refused] once l is closed.
func (l *Listener) Dial(ctx context.Context) (net.Conn, error) {
	client, server := Pipe()
	select {
	case l.dialed <- server:
		return client, nil
	case <-l.closed:
		return nil, Refused()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept waits for the next call of Dial.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.dialed:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close refuses further connections and leaves those already made open.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr returns a placeholder.
func (*Listener) Addr() net.Addr { return address{} }
