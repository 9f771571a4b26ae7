// Package stage owns the benchmark's servers. It loads datasets and changes them
// at the request of other processes, so that this work is in no subject's figures.
package stage

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"runtime/debug"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// Serve answers [job.Stage] on listener until ctx ends, and then stops the
// servers. With keep, released datasets stay loaded for later runs.
func Serve(ctx context.Context, listener net.Listener, keep bool) error {
	s := &service{ctx: ctx, keep: keep, loaded: map[job.Dataset]*loaded{}}
	calls := rpc.NewServer()
	if err := calls.RegisterName("Stage", s); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var clients sync.WaitGroup
	for {
		conn, err := listener.Accept()
		if err != nil {
			break
		}
		clients.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			calls.ServeCodec(jsonrpc.NewServerCodec(conn))
		})
	}
	clients.Wait()
	var errs []error
	for _, l := range s.loaded {
		errs = append(errs, l.server.close())
	}
	return errors.Join(errs...)
}

// service has the methods of [job.Stage], in the form that net/rpc wants.
type service struct {
	ctx  context.Context // It is that of Serve, since net/rpc passes none.
	keep bool

	mu     sync.Mutex
	loaded map[job.Dataset]*loaded
}

func (s *service) Prepare(dataset job.Dataset, target *job.Target) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.loaded[dataset]
	if l == nil {
		var err error
		if l, err = load(s.ctx, dataset); err != nil {
			return fmt.Errorf("loading %s: %w", dataset.Kind, err)
		}
		s.loaded[dataset] = l
		debug.FreeOSMemory() // Rather now than beside a subject.
	}
	*target = l.target
	return l.restore(s.ctx)
}

func (s *service) Change(change job.Change, last *types.NamespacedName) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.loaded[change.Dataset]
	if l == nil {
		return errors.New("the dataset is not loaded")
	}
	*last, err = l.change(s.ctx, change)
	return err
}

func (s *service) Release(dataset job.Dataset, _ *bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.loaded[dataset]
	if l == nil || s.keep {
		return nil
	}
	delete(s.loaded, dataset)
	return l.server.close()
}
