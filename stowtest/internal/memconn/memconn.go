// Package memconn provides network connections that live in memory.
//
// Unlike [net.Pipe] they have a buffer, as sockets do, so a writer does not run
// in lockstep with its reader. They block only on [sync.Cond], which lets
// testing/synctest advance fake time around them.
package memconn

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// BufferSize is how many unread bytes each direction holds before Write blocks.
const BufferSize = 256 << 10

// Pipe returns the two ends of a new connection.
func Pipe() (net.Conn, net.Conn) {
	a, b := newStream(), newStream()
	return &conn{in: a, out: b}, &conn{in: b, out: a}
}

// stream is one direction of a connection.
type stream struct {
	mu             sync.Mutex
	changed        sync.Cond
	unread         bytes.Buffer
	reader, writer end
}

type end struct {
	closed   bool
	deadline time.Time
	timer    *time.Timer
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

func (e *end) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *stream) setDeadline(e *end, t time.Time) {
	s.update(func() {
		if e.timer != nil {
			e.timer.Stop()
		}
		e.deadline = t
		if wait := time.Until(t); wait > 0 {
			e.timer = time.AfterFunc(wait, func() { s.update(func() {}) })
		}
	})
}

type conn struct{ in, out *stream }

func (c *conn) Read(p []byte) (int, error) {
	s := c.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if err := s.reader.err(); err != nil {
			return 0, err
		}
		if s.unread.Len() > 0 || len(p) == 0 {
			s.changed.Broadcast()
			return s.unread.Read(p)
		}
		if s.writer.closed {
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (c *conn) Write(p []byte) (int, error) {
	s := c.out
	s.mu.Lock()
	defer s.mu.Unlock()
	for written := 0; ; s.changed.Wait() {
		if err := s.writer.err(); err != nil {
			return written, err
		}
		if s.reader.closed {
			return written, &net.OpError{Op: "write", Net: network, Err: os.NewSyscallError("write", syscall.ECONNRESET)}
		}
		n := min(len(p)-written, BufferSize-s.unread.Len())
		if n > 0 {
			s.unread.Write(p[written : written+n])
			s.changed.Broadcast()
		}
		if written += n; written == len(p) {
			return written, nil
		}
	}
}

// Close lets the other end read what was already written, and then EOF.
func (c *conn) Close() error {
	c.in.update(func() { c.in.reader.closed = true })
	c.out.update(func() { c.out.writer.closed = true })
	return c.SetDeadline(time.Time{})
}

func (c *conn) SetDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

func (*conn) LocalAddr() net.Addr  { return address{} }
func (*conn) RemoteAddr() net.Addr { return address{} }
