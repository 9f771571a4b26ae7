package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Aggregate serves handler on loopback and has the API server pass it every
// request for a group and version, with the user in X-Remote-User. The handler
// must answer GET /apis/GROUP/VERSION, which is how the API server tells that
// it is available; Aggregate waits for that. Calling remove undoes it all.
func (c *ControlPlane) Aggregate(ctx context.Context, gv schema.GroupVersion, handler http.Handler) (remove func(context.Context) error, err error) {
	client, err := dynamic.NewForConfig(c.Config())
	if err != nil {
		return nil, err
	}
	services := c.client.CoreV1().Services(metav1.NamespaceDefault)
	apiServices := client.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"})
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "api-" + strings.ToLower(rand.Text())},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	}
	server, authority, err := c.serveBehindFrontProxy(service.Name+".default.svc", handler)
	if err != nil {
		return nil, err
	}
	stop := func() {
		server.CloseClientConnections()
		server.Close()
	}
	defer func() {
		if err != nil {
			stop()
		}
	}()

	apiService := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1",
		"kind":       "APIService",
		"metadata":   map[string]any{"name": gv.Version + "." + gv.Group},
		"spec": map[string]any{
			"group":                gv.Group,
			"version":              gv.Version,
			"groupPriorityMinimum": int64(100),
			"versionPriority":      int64(100),
			"caBundle":             base64.StdEncoding.EncodeToString(authority),
			"service": map[string]any{
				"namespace": metav1.NamespaceDefault,
				"name":      service.Name,
				"port":      int64(netip.MustParseAddrPort(server.Listener.Addr().String()).Port()),
			},
		},
	}}
	if _, err := services.Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if _, err := apiServices.Create(ctx, apiService, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	err = eventually(ctx, apiService.GetName(), func(ctx context.Context) error {
		return c.client.Discovery().RESTClient().Get().AbsPath(apiPath(gv)).Do(ctx).Error()
	})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		defer stop()
		return errors.Join(
			apiServices.Delete(ctx, apiService.GetName(), metav1.DeleteOptions{}),
			services.Delete(ctx, service.Name, metav1.DeleteOptions{}),
		)
	}, nil
}

// serveBehindFrontProxy starts a server that only the API server can call, and
// returns the certificate that vouches for it.
func (c *ControlPlane) serveBehindFrontProxy(host string, handler http.Handler) (*httptest.Server, []byte, error) {
	pair, err := selfSigned(host)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := tls.X509KeyPair(pair.cert, pair.key)
	if err != nil {
		return nil, nil, err
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(c.credentials.frontProxy.cert)

	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	server.StartTLS()
	return server, pair.cert, nil
}
