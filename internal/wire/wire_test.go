package wire_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/internal/wire"
)

const (
	jsonType  = runtime.ContentTypeJSON
	protoType = runtime.ContentTypeProtobuf
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func endpointOn(transport roundTripper) *wire.Endpoint {
	client := wire.NewClient(&http.Client{Transport: transport, Timeout: time.Nanosecond}, &url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/proxy/"})
	return &wire.Endpoint{Client: client, Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Form: wire.Protobuf, Kind: "Secret"}
}

// answering returns an endpoint whose server sends body. Headers come in pairs.
func answering(code int, contentType string, body io.Reader, headers ...string) *wire.Endpoint {
	return endpointOn(func(*http.Request) (*http.Response, error) {
		header := http.Header{"Content-Type": {contentType}}
		for pair := range slices.Chunk(headers, 2) {
			header.Set(pair[0], pair[1])
		}
		return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(body)}, nil
	})
}

func secret(name string, size int) corev1.Secret {
	return corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "5"},
		StringData: map[string]string{"key": "hunter2" + strings.Repeat("]}\"", size/3)},
	}
}

func enveloped(kind string, message interface{ Marshal() ([]byte, error) }) []byte {
	raw, _ := message.Marshal()
	envelope, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: kind}, Raw: raw}).Marshal()
	return append([]byte("k8s\x00"), envelope...)
}

func listBody(contentType string, items ...corev1.Secret) []byte {
	list := &corev1.SecretList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "more"}, Items: items}
	if contentType == protoType {
		return enveloped("SecretList", list)
	}
	body, _ := json.MarshalIndent(list, "", " ")
	return body
}

func watchBody(contentType string, items ...corev1.Secret) (body []byte) {
	for _, item := range items {
		if contentType == protoType {
			frame, _ := (&metav1.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Raw: enveloped("Secret", &item)}}).Marshal()
			body = append(binary.BigEndian.AppendUint32(body, uint32(len(frame))), frame...)
		} else {
			object, _ := json.Marshal(item)
			body = fmt.Appendf(body, `{"type":"ADDED","object":%s}`, object)
		}
	}
	return body
}

func list(t testing.TB, e *wire.Endpoint) (names []string, err error) {
	meta, err := e.List(t.Context(), metav1.ListOptions{}, func(o *wire.Object) error {
		names = append(names, string(o.Name))
		return nil
	})
	return append(names, meta.ResourceVersion, meta.Continue), err
}

func watch(t testing.TB, e *wire.Endpoint) (names []string, err error) {
	stream, err := e.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		event, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return names, err
		}
		names = append(names, string(event.Name))
	}
}

func gzipped(members ...[]byte) []byte {
	var out bytes.Buffer
	for _, member := range members {
		w := gzip.NewWriter(&out)
		_, _ = w.Write(member)
		_ = w.Close()
	}
	return out.Bytes()
}

func TestObjectsAreSlicedOffHoweverTheBytesArrive(t *testing.T) {
	items := []corev1.Secret{secret("a", 0), secret("b", 300_000), secret("c", 700), secret("d", 0)}
	for _, contentType := range []string{jsonType, protoType} {
		for name, serve := range map[string]func([]byte) *wire.Endpoint{
			"whole": func(b []byte) *wire.Endpoint {
				return answering(200, contentType, iotest.DataErrReader(bytes.NewReader(b)))
			},
			"by byte": func(b []byte) *wire.Endpoint {
				return answering(200, contentType, iotest.OneByteReader(bytes.NewReader(b)))
			},
			"gzip members": func(b []byte) *wire.Endpoint {
				return answering(200, contentType, bytes.NewReader(gzipped(b[:50], nil, b[50:])), "Content-Encoding", "gzip")
			},
		} {
			if got, err := list(t, serve(listBody(contentType, items...))); err != nil || strings.Join(got, " ") != "a b c d 9 more" {
				t.Errorf("list of %s, %s: %v, %v", contentType, name, got, err)
			}
			if got, err := watch(t, serve(watchBody(contentType, items...))); err != nil || strings.Join(got, " ") != "a b c d" {
				t.Errorf("watch of %s, %s: %v, %v", contentType, name, got, err)
			}
		}
	}
}

func TestAGzippedEventIsDeliveredBeforeTheNextMemberBegins(t *testing.T) {
	neverMore := iotest.ErrReader(errors.New("read past the member"))
	body := io.MultiReader(bytes.NewReader(gzipped(watchBody(protoType, secret("a", 0)))), neverMore)
	if got, _ := watch(t, answering(200, protoType, body, "Content-Encoding", "gzip")); !slices.Equal(got, []string{"a"}) {
		t.Errorf("got %v", got)
	}
}

func TestATruncatedResponseIsNeverTakenForAWholeOne(t *testing.T) {
	for _, contentType := range []string{jsonType, protoType} {
		body := listBody(contentType, secret("a", 0), secret("b", 0))
		const optionalTrailer = 4 // Two empty fields end the protobuf envelope.
		for size := range len(body) - optionalTrailer {
			if _, err := list(t, answering(200, contentType, bytes.NewReader(body[:size]))); !errors.Is(err, wire.ErrTruncated) {
				t.Fatalf("%d bytes of a %s list: %v", size, contentType, err)
			}
		}
		body = watchBody(contentType, secret("a", 0))
		for size := 1; size < len(body); size++ {
			if _, err := watch(t, answering(200, contentType, bytes.NewReader(body[:size]))); !errors.Is(err, wire.ErrTruncated) {
				t.Fatalf("%d bytes of a %s event: %v", size, contentType, err)
			}
		}
	}
}

func TestABadResponseNamesItsCauseAndQuotesNoContent(t *testing.T) {
	for _, test := range []struct{ contentType, body, want string }{
		{"text/html", "<html>hunter2", "HTML page"},
		{"application/yaml", "items: []", `content type is "application/yaml"`},
		{jsonType, "<html>hunter2", "malformed JSON"},
		{jsonType, `{}`, "not the list asked for"},
		{jsonType, `{"kind":"Status","status":"Success"}`, "not the list asked for"},
		{jsonType, `{"items":[{"data":"hunter2"}]}`, "no name"},
		{jsonType, `{"items":["hunter2"]}`, "not an object"},
		{jsonType, `{"items":[{"data":hunter2}]}`, "malformed JSON"},
		{jsonType, `{"items":[]}hunter2`, "data follows"},
		{protoType, "hunter2", "protobuf prefix"},
		{protoType, string(enveloped("PodList", &corev1.PodList{})), "not the list asked for"},
		{protoType, string(enveloped("Status", &metav1.Status{})), "not the list asked for"},
	} {
		_, err := list(t, answering(200, test.contentType, strings.NewReader(test.body)))
		if _, ok := errors.AsType[*wire.ResponseError](err); !ok || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", test.body, err, test.want)
		}
	}
}

func TestEmptyListsComeInSeveralSpellings(t *testing.T) {
	for _, body := range []string{`{"items":[]}`, `{"items":null}`, `{"kind":"SecretList"}`, " { \"items\" : [ ] }\n"} {
		if got, err := list(t, answering(200, jsonType, strings.NewReader(body))); err != nil || len(got) != 2 {
			t.Errorf("%s: %v, %v", body, got, err)
		}
	}
}

func TestARefusalKeepsItsCodeAndRetryAfter(t *testing.T) {
	status := &metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status"}, Message: "slow down", Reason: metav1.StatusReasonTooManyRequests}
	text, _ := json.Marshal(status)
	for contentType, body := range map[string][]byte{jsonType: text, protoType: enveloped("Status", status), "text/plain": []byte("slow down\n")} {
		_, err := list(t, answering(429, contentType, bytes.NewReader(body), "Retry-After", "7"))
		if seconds, _ := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || seconds != 7 || !strings.Contains(err.Error(), "slow down") {
			t.Errorf("%s: %v, retry after %d s", contentType, err, seconds)
		}
	}
}

// repeating yields its bytes over and over.
type repeating struct {
	data []byte
	at   int
}

func (r *repeating) Read(p []byte) (int, error) {
	n := copy(p, r.data[r.at:])
	r.at = (r.at + n) % len(r.data)
	return n, nil
}

func allocatedBy(f func()) int {
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	f()
	goruntime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestAnOversizeObjectIsRefusedWithinTheLimit(t *testing.T) {
	for _, test := range []struct {
		contentType, start string
		size               int64
		want               error
		most               int
	}{
		{protoType, "\x7f\xff\xff\xff", 1 << 40, wire.ErrTooLarge, 1 << 20},
		{protoType, "\x03\xff\xff\xff", 100, wire.ErrTruncated, 1 << 20}, // A length that lies.
		{jsonType, `{"object":"`, 1 << 40, wire.ErrTooLarge, wire.MaxObjectSize * 5 / 4},
	} {
		body := io.MultiReader(strings.NewReader(test.start), io.LimitReader(&repeating{data: bytes.Repeat([]byte("x"), 1<<16)}, test.size))
		var err error
		if allocated := allocatedBy(func() { _, err = watch(t, answering(200, test.contentType, body)) }); !errors.Is(err, test.want) || allocated > test.most {
			t.Errorf("%q: %v after allocating %d bytes", test.start, err, allocated)
		}
	}
}

func TestAListIsNeverHeldWhole(t *testing.T) {
	items := slices.Repeat([]corev1.Secret{secret("a", 5000)}, 1000)
	for _, contentType := range []string{jsonType, protoType} {
		body := listBody(contentType, items...)
		var names []string
		if allocated := allocatedBy(func() { names, _ = list(t, answering(200, contentType, bytes.NewReader(body))) }); len(names) < len(items) || allocated > len(body)/10 {
			t.Errorf("%s: %d bytes allocated for %d items in %d", contentType, allocated, len(names), len(body))
		}
	}
}

func TestNamesAndSelectorsStayTextInTheRequest(t *testing.T) {
	var asked *http.Request
	endpoint := endpointOn(func(r *http.Request) (*http.Response, error) {
		asked = r
		return nil, io.ErrClosedPipe
	})
	endpoint.Namespace = "a?b"
	_, _ = endpoint.Watch(t.Context(), metav1.ListOptions{LabelSelector: "a=b&watch=false"})
	if want := "http://127.0.0.1/proxy/api/v1/namespaces/a%3Fb/secrets?labelSelector=a%3Db%26watch%3Dfalse&watch=true"; asked.URL.String() != want {
		t.Errorf("asked for %s\nwant %s", asked.URL, want)
	}
	if _, timed := asked.Context().Deadline(); timed {
		t.Error("the client's time-out applies to a watch")
	}
	endpoint.Namespace = "../kube-system"
	if _, err := list(t, endpoint); !apierrors.IsBadRequest(err) {
		t.Errorf("a namespace with a slash: %v", err)
	}
}

func FuzzFraming(f *testing.F) {
	for _, contentType := range []string{jsonType, protoType} {
		f.Add(listBody(contentType, secret("a", 0)))
		f.Add(watchBody(contentType, secret("a", 0)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, contentType := range []string{jsonType, protoType} {
			for _, read := range []func(testing.TB, *wire.Endpoint) ([]string, error){list, watch} {
				whole, wholeErr := read(t, answering(200, contentType, bytes.NewReader(body)))
				cut, cutErr := read(t, answering(200, contentType, iotest.OneByteReader(bytes.NewReader(body))))
				if !slices.Equal(whole, cut) || fmt.Sprint(wholeErr) != fmt.Sprint(cutErr) {
					t.Fatalf("whole: %q, %v\nby byte: %q, %v", whole, wholeErr, cut, cutErr)
				}
			}
		}
	})
}
