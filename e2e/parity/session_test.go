package parity

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	asJSON       = "application/json"
	asProtobuf   = "application/vnd.kubernetes.protobuf"
	metadata     = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	metadataList = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// session is one scenario's run against one server, in a namespace of its own.
type session struct {
	t          *testing.T
	ctx        context.Context
	server     server
	client     *http.Client
	namespace  string
	transcript []string

	configMaps, pods, widgets string // paths
}

func play(t *testing.T, srv server, namespace string, scenario func(*session)) []string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s := &session{
		t: t, ctx: ctx, server: srv, namespace: namespace,
		configMaps: "/api/v1/namespaces/" + namespace + "/configmaps",
		pods:       "/api/v1/namespaces/" + namespace + "/pods",
		widgets:    "/apis/example.com/v1/namespaces/" + namespace + "/widgets",
	}
	s.connect(srv.config)
	s.do(201, post("/api/v1/namespaces", `{"metadata":{"name":"`+namespace+`"}}`))
	scenario(s)
	if len(s.transcript) == 0 {
		t.Fatal("the scenario recorded nothing")
	}
	return s.transcript
}

func (s *session) connect(config *rest.Config) {
	var err error
	s.client, err = rest.HTTPClientFor(config)
	s.ok(err)
}

func (s *session) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", s.server.name, err)
	}
}

func (s *session) note(format string, args ...any) {
	s.transcript = append(s.transcript, normalize(fmt.Sprintf(format, args...)))
}

type request struct {
	method, path, body                  string
	accept, contentType, acceptEncoding string
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

func post(path, body string) request {
	return request{method: http.MethodPost, path: path, body: body, contentType: asJSON}
}

func put(path, body string) request {
	return request{method: http.MethodPut, path: path, body: body, contentType: asJSON}
}

func patch(path, patchType, body string) request {
	return request{method: http.MethodPatch, path: path, body: body, contentType: "application/" + patchType}
}

func remove(path, options string) request {
	return request{method: http.MethodDelete, path: path, body: options, contentType: asJSON}
}

func (r request) as(accept string) request {
	r.accept = accept
	return r
}

// open sends r. The code is stated so that both servers cannot fail alike unnoticed.
func (s *session) open(code int, r request) *http.Response {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.ctx, r.method, s.server.config.Host+r.path, strings.NewReader(r.body))
	s.ok(err)
	for name, value := range map[string]string{"Accept": r.accept, "Content-Type": r.contentType, "Accept-Encoding": r.acceptEncoding} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	for {
		response, err := s.client.Do(req)
		s.ok(err)
		s.t.Cleanup(func() { _ = response.Body.Close() })
		// The real server answers 429 while a resource's cache starts.
		if response.StatusCode == http.StatusTooManyRequests && r.method == http.MethodGet {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if response.StatusCode != code {
			s.t.Errorf("%s: %s %s: status %d, want %d", s.server.name, r.method, r.path, response.StatusCode, code)
		}
		return response
	}
}

// reply is a response, with its body as JSON whatever it was sent in.
type reply struct {
	header http.Header
	text   string

	Kind     string
	Reason   string
	Metadata struct {
		Name, UID, ResourceVersion, Continue string
		Generation                           int64
		RemainingItemCount                   *int64
		DeletionGracePeriodSeconds           *int64
	}
	Items []metav1.PartialObjectMetadata
}

func (r reply) version() string { return r.Metadata.ResourceVersion }

// do sends r and records nothing.
func (s *session) do(code int, r request) reply {
	s.t.Helper()
	response := s.open(code, r) //nolint:bodyclose // open closes it.
	body, err := io.ReadAll(response.Body)
	s.ok(err)
	if response.Header.Get("Content-Encoding") != "" {
		return reply{header: response.Header}
	}
	return s.parse(response.Header, body)
}

func (s *session) parse(header http.Header, body []byte) reply {
	s.t.Helper()
	r := reply{header: header, text: string(body)}
	if strings.HasPrefix(header.Get("Content-Type"), asProtobuf) {
		var err error
		r.text, err = protobufAsText(body)
		s.ok(err)
	}
	if strings.HasPrefix(r.text, "{") {
		s.ok(json.Unmarshal([]byte(r.text), &r))
	}
	return r
}

// whole records the entire response, byte for byte apart from what normalize hides.
func (s *session) whole(code int, r request) reply {
	s.t.Helper()
	got := s.do(code, r)
	s.note("%s %s (%s)", r.method, r.path, r.accept)
	s.note("%s %s", got.header.Get("Content-Type"), got.text)
	return got
}

// gist records a response whose wording or defaults may differ.
func (s *session) gist(code int, r request) reply {
	s.t.Helper()
	got := s.do(code, r)
	s.note("%s %s: %s", r.method, r.path, got.gist())
	return got
}

func (r reply) gist() string {
	gist := r.Kind + " " + r.Reason + r.Metadata.Name
	for _, item := range r.Items {
		gist += " " + item.Name
	}
	if r.Metadata.Continue != "" {
		gist += ", continues"
	}
	if n := r.Metadata.RemainingItemCount; n != nil {
		gist += fmt.Sprint(", remaining ", *n)
	}
	if n := r.Metadata.DeletionGracePeriodSeconds; n != nil {
		gist += fmt.Sprint(", grace ", *n)
	}
	if after := r.header.Get("Retry-After"); after != "" {
		gist += ", retry after " + after
	}
	return gist
}

// stream is an open watch.
type stream struct {
	*session
	header http.Header
	body   *bufio.Reader
}

func (s *session) watch(r request) stream {
	s.t.Helper()
	response := s.open(200, r) //nolint:bodyclose // open closes it.
	s.note("WATCH %s (%s): %s", r.path, r.accept, response.Header.Get("Content-Type"))
	return stream{s, response.Header, bufio.NewReader(response.Body)}
}

// next reads one frame, which must be of a type. It is not recorded.
func (w stream) next(wantType string) reply {
	w.t.Helper()
	var event metav1.WatchEvent
	if strings.HasPrefix(w.header.Get("Content-Type"), asProtobuf) {
		var size uint32
		w.ok(binary.Read(w.body, binary.BigEndian, &size))
		frame := make([]byte, size)
		_, err := io.ReadFull(w.body, frame)
		w.ok(err)
		w.ok(unmarshalCanonical(frame, &event))
	} else {
		line, err := w.body.ReadString('\n')
		w.ok(err)
		w.ok(json.Unmarshal([]byte(line), &event))
		if want := fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", event.Type, event.Object.Raw); line != want {
			w.t.Errorf("%s: the frame is %q, want %q", w.server.name, line, want)
		}
	}
	got := w.parse(w.header, event.Object.Raw)
	if event.Type != wantType {
		w.t.Fatalf("%s: got %s %s, want %s", w.server.name, event.Type, got.text, wantType)
	}
	return got
}

// expect records whole frames of these types, and returns the last.
func (w stream) expect(types ...string) (last reply) {
	w.t.Helper()
	for _, typ := range types {
		last = w.next(typ)
		w.note("%s %s", typ, last.text)
	}
	return last
}

func (w stream) expectEnd() {
	w.t.Helper()
	if rest, err := w.body.Peek(1); !errors.Is(err, io.EOF) {
		w.t.Errorf("%s: the watch did not end cleanly: %q, %v", w.server.name, rest, err)
	}
}

func (s *session) check(what string, holds bool) {
	s.t.Helper()
	if !holds {
		s.t.Errorf("%s: not true: %s", s.server.name, what)
	}
	s.note("%s", what)
}
