package main

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kubestow/kubestow/stowtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

// issue writes a new certificate, and returns a client that trusts only that.
func issue(t *testing.T, o options) *http.Client {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	must(t, os.WriteFile(o.certFile, certificate, 0o600))
	must(t, os.WriteFile(o.keyFile, key, 0o600))
	roots, err := cert.NewPoolFromBytes(certificate)
	must(t, err)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestServesThroughACertificateRenewal(t *testing.T) {
	const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "kind": {"kind": "Pod"}, "namespace": "old"}}`
	for _, strict := range []bool{false, true} {
		server, dir, listener := stowtest.NewServer(), t.TempDir(), listen(t)
		t.Cleanup(server.Close)
		o := options{filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), strict}
		must(t, server.WriteKubeconfig(o.kubeconfig))
		must(t, server.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Status: corev1.NamespaceStatus{Phase: corev1.NamespaceTerminating}}))
		client := issue(t, o)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error, 1)
		go func() { served <- serve(ctx, listener, o) }()

		expect := func(path, want string) {
			response, err := client.Post("https://"+listener.Addr().String()+path, "application/json", strings.NewReader(review))
			must(t, err)
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
				t.Errorf("%s: got %s %s, want %q", path, response.Status, body, want)
			}
		}
		expect("/validate", "being terminated")
		client = issue(t, o)
		expect("/readyz", "ok")
		if readLive := len(server.Requests(stowtest.Match{Verb: "get", Resource: "namespaces"})) > 0; readLive != strict {
			t.Errorf("strict is %v, and it read live: %v", strict, readLive)
		}
		stop()
		must(t, <-served)
	}
}

func TestExplainsAMissingCertificate(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for want, o := range map[string]options{
		"are required":        {kubeconfig: missing},
		"serving certificate": {kubeconfig: missing, certFile: missing, keyFile: missing},
	} {
		if err := serve(t.Context(), listen(t), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
