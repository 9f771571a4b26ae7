package stowtest

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	optionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	verbGet              = "get"
	verbList             = "list"
	verbWatch            = "watch"
	verbCreate           = "create"
	verbUpdate           = "update"
	verbPatch            = "patch"
	verbDelete           = "delete"
	verbDeleteCollection = "deletecollection"
)

// request is a call in progress.
type request struct {
	Request
	http     *http.Request
	out      http.ResponseWriter
	resource *resource // nil if not served
	format   format
	payload  payload
	options  internalversion.ListOptions

	// Guarded by Server.mu.
	faults  []*injection
	listing bool
}

func (s *Server) serveHTTP(out http.ResponseWriter, r *http.Request) {
	req := &request{Request: describe(r), http: r, out: out}
	w := s.admit(req)
	defer s.release(req, w)
	if err := s.answer(req, w); err != nil {
		req.fail(err)
	}
}

// admit logs req and gives it its faults. A watch is registered in the same
// step, so that it cannot miss a fault injected while it starts.
func (s *Server) admit(req *request) *watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic.record(req)
	req.resource = s.routes[req.Resource]
	for _, in := range s.injections {
		in.claim(req)
	}
	if req.Verb != verbWatch {
		return nil
	}
	w := &watcher{request: req, limit: s.options.history, wake: make(chan struct{}, 1)}
	s.watches = append(s.watches, w)
	return w
}

func (s *Server) release(req *request, w *watcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic.endList(req)
	if w != nil {
		s.watches = slices.DeleteFunc(s.watches, func(other *watcher) bool { return other == w })
	}
}

// answer returns an error only if it has written nothing.
func (s *Server) answer(req *request, w *watcher) error {
	acceptable := req.negotiate()
	// net/http notices that a client has gone only once its body has been read.
	if err := req.readPayload(); err != nil {
		return err
	}
	if answered, err := s.intercept(req); answered || err != nil {
		return err
	}
	switch {
	case req.Resource.Resource == "":
		return s.serveDiscovery(req)
	case !req.routable():
		return s.notFound(req)
	case !acceptable:
		return statusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
			"only the following media types are accepted: application/json, and for built-in kinds "+runtime.ContentTypeProtobuf)
	}
	switch req.Verb {
	case verbGet:
		return s.serveGet(req)
	case verbList:
		return s.serveList(req)
	case verbWatch:
		return s.serveWatch(w)
	case verbCreate, verbUpdate, verbPatch:
		return s.serveWrite(req)
	case verbDelete:
		return s.serveDelete(req)
	case verbDeleteCollection:
		return s.serveDeleteCollection(req)
	}
	return apierrors.NewMethodNotSupported(req.Resource.GroupResource(), req.Verb)
}

// describe reads /api/VERSION or /apis/GROUP/VERSION, and then
// [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func describe(r *http.Request) Request {
	d := Request{Time: time.Now(), Path: r.URL.Path, Query: r.URL.Query(), Verb: strings.ToLower(r.Method)}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		d.Resource.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		d.Resource.Group, d.Resource.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return d
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" {
		d.Namespace, parts = parts[1], parts[2:]
	}
	d.Resource.Resource = parts[0]
	if len(parts) > 1 {
		d.Name, d.Subresource = parts[1], strings.Join(parts[2:], "/")
	}
	switch collection := d.Name == ""; {
	case r.Method == http.MethodGet && collection && d.flag("watch"):
		d.Verb = verbWatch
	case r.Method == http.MethodGet && collection:
		d.Verb = verbList
	case r.Method == http.MethodPost && collection:
		d.Verb = verbCreate
	case r.Method == http.MethodPut && !collection:
		d.Verb = verbUpdate
	case r.Method == http.MethodDelete && collection:
		d.Verb = verbDeleteCollection
	}
	return d
}

func (r Request) flag(name string) bool {
	value := r.Query.Get(name)
	return r.Query.Has(name) && value != "0" && !strings.EqualFold(value, "false")
}

func (r Request) streamingList() bool { return r.Verb == verbWatch && r.flag("sendInitialEvents") }

func (req *request) routable() bool {
	r := req.resource
	switch {
	case r == nil, req.Subresource != "" && (req.Subresource != "status" || !r.hasStatus):
		return false
	case req.Namespace != "":
		return r.namespaced
	}
	return !r.namespaced || req.Verb == verbList || req.Verb == verbWatch
}

// notFound answers a path that is not served. Only built-in groups do so with
// a Status.
func (s *Server) notFound(req *request) error {
	if slices.ContainsFunc(s.kinds(), func(k *kind) bool {
		return !k.custom() && k.gvr.GroupVersion() == req.Resource.GroupVersion()
	}) {
		return errNotServed()
	}
	http.NotFound(req.out, req.http)
	return nil
}

func errNotServed() error {
	return statusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

// negotiate sets req.format to the best that the Accept header allows.
func (req *request) negotiate() bool {
	partial := "PartialObjectMetadata"
	if req.Verb == verbList || req.Verb == verbDeleteCollection {
		partial += "List"
	}
	best := 0.0
	for offer := range strings.SplitSeq(cmp.Or(req.http.Header.Get("Accept"), "*/*"), ",") {
		mediaType, params, err := mime.ParseMediaType(offer)
		quality, _ := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
		f := format{
			protobuf:     mediaType == runtime.ContentTypeProtobuf,
			metadataOnly: params["as"] == partial && params["g"] == metav1.GroupName && params["v"] == "v1",
		}
		possible := slices.Contains([]string{runtime.ContentTypeJSON, "application/*", "*/*"}, mediaType) ||
			f.protobuf && (f.metadataOnly || req.resource != nil && !req.resource.custom())
		if err == nil && possible && (f.metadataOnly || params["as"] == "") && quality > best {
			req.format, best = f, quality
		}
	}
	return best > 0
}

// parseListOptions fills req.options as the real server does.
func (req *request) parseListOptions(streamingLists bool) error {
	if err := optionscheme.ParameterCodec.DecodeParameters(req.Query, metav1.SchemeGroupVersion, &req.options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	internalversion.SetListOptionsDefaults(&req.options, streamingLists)
	if errs := validation.ValidateListOptions(&req.options, streamingLists); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", errs)
	}
	return nil
}

// revision returns the resourceVersion parameter, and 0 if there is none.
func (req *request) revision() (int64, error) {
	text := req.Query.Get("resourceVersion")
	revision, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version: %q", text))
	}
	return int64(revision), nil
}

// consistent reports whether req must see the latest state.
func (req *request) consistent() bool { return req.Query.Get("resourceVersion") == "" }

// pause waits for d, or less if early is closed. It ends the request if the
// client has gone.
func (req *request) pause(d time.Duration, early <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-req.http.Context().Done():
		abort()
	}
}
