package memconn

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestBytesArriveInOrderAndThenEOF(t *testing.T) {
	a, b := Pipe()
	sent := bytes.Repeat([]byte("0123456789abc"), BufferSize/4)
	go func() {
		_, _ = a.Write(sent)
		_ = a.Close()
	}()
	if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d bytes and %v, want the %d sent", len(got), err, len(sent))
	}
	if _, err := b.Write(sent); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("writing to a closed peer: %v", err)
	}
}

func TestDeadlinesAndCloseUnblock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := Pipe()
		_ = a.SetWriteDeadline(time.Now().Add(time.Second))
		if n, err := a.Write(make([]byte, BufferSize+1)); n != BufferSize || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("writing past the buffer: %d, %v", n, err)
		}
		time.AfterFunc(time.Second, func() { _ = a.SetReadDeadline(time.Unix(1, 0)) })
		if _, err := a.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("reading past the deadline: %v", err)
		}
		_ = a.SetDeadline(time.Time{})
		time.AfterFunc(time.Second, func() { _ = a.Close() })
		if _, err := a.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("reading when closed: %v", err)
		}
	})
}

func TestAClosedListenerRefuses(t *testing.T) {
	l := Listen()
	_ = l.Close()
	if _, err := l.Dial(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialing: %v", err)
	}
}
