package stowtest

import (
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// How long a read waits for a revision that the server has not reached.
	freshnessWait = 3 * time.Second
	freshnessPoll = 50 * time.Millisecond
)

// view is a resource at one revision. It can be read without a lock.
type view struct {
	objects  *tree
	revision int64
}

// latest returns the newest state that req can see. It needs s.mu.
func (s *Server) latest(req *request) view {
	if lag := req.lag(); lag != nil {
		objects := lag.objects[req.resource.kind]
		if objects == nil {
			objects = newTree() // The kind was installed later.
		}
		return view{objects.Clone(), lag.revision}
	}
	return view{req.resource.objects.Clone(), s.revision}
}

// notOlderThan returns the newest state that req can see, and waits briefly if
// that is older than revision.
func (s *Server) notOlderThan(req *request, revision int64) (view, error) {
	for waited := time.Duration(0); ; waited += freshnessPoll {
		s.mu.Lock()
		v := s.latest(req)
		s.mu.Unlock()
		if v.revision >= revision {
			return v, nil
		}
		if waited >= freshnessWait {
			return view{}, errTooLarge(revision, v.revision)
		}
		req.pause(freshnessPoll, nil)
	}
}

// exactly returns the state at a revision, or an Expired error.
func (s *Server) exactly(req *request, revision int64) (view, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision > s.revision {
		return view{}, errTooLarge(revision, s.revision)
	}
	objects, ok := req.resource.at(revision)
	if !ok {
		return view{}, apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
	}
	return view{objects, revision}, nil
}

func errTooLarge(wanted, current int64) error {
	err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", wanted, current), 1)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version",
	}}
	return err
}

func (s *Server) serveGet(req *request) error {
	revision, err := req.revision()
	if err != nil {
		return err
	}
	v, err := s.notOlderThan(req, revision)
	if err != nil {
		return err
	}
	o, err := req.resource.find(v.objects, req.Namespace, req.Name)
	if err != nil {
		return err
	}
	return req.sendObject(http.StatusOK, o)
}
