// Command nswebhook serves namespace lifecycle admission as a validating webhook.
// manifest.yaml deploys it.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/nslifecycle"
)

// requestTimeout is the longest that an API server waits for a webhook.
const requestTimeout = 30 * time.Second

type options struct {
	kubeconfig, certFile, keyFile string
	strict                        bool
}

func main() {
	var o options
	address := flag.String("listen", "127.0.0.1:8443", "the `address` to serve on")
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default the pod's service account)")
	flag.StringVar(&o.certFile, "tls-cert", "", "the serving certificate's `file` (required)")
	flag.StringVar(&o.keyFile, "tls-key", "", "the serving key's `file` (required)")
	flag.BoolVar(&o.strict, "strict", false, "read the namespace live for every create, which several replicas need")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *address)
	if err == nil {
		err = serve(ctx, listener, o)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "nswebhook:", err)
		os.Exit(1)
	}
}

// serve answers until ctx ends, and then finishes the requests under way.
func serve(ctx context.Context, listener net.Listener, o options) error {
	defer listener.Close()
	if _, err := o.certificate(nil); err != nil {
		return err
	}
	config, err := o.config()
	if err != nil {
		return err
	}
	config.QPS = -1 // Each live read holds up a request that the API server has already let in.
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	cache, err := kubestow.New(config)
	if err != nil {
		return err
	}
	defer cache.Close()

	var strictness []nslifecycle.Option
	if o.strict {
		strictness = append(strictness, nslifecycle.WithStrictReads())
	}
	// The plugin ends with the cache, after the last request.
	plugin, err := nslifecycle.New(context.WithoutCancel(ctx), cache, client, strictness...)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/validate", plugin)
	mux.Handle("/readyz", health.Ready(cache, 0))

	server := &http.Server{
		Handler: mux, TLSConfig: &tls.Config{GetCertificate: o.certificate},
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	klog.InfoS("Serving", "address", listener.Addr(), "strict", o.strict)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}

func (o options) config() (*rest.Config, error) {
	if o.kubeconfig == "" {
		return rest.InClusterConfig()
	}
	return clientcmd.BuildConfigFromFlags("", o.kubeconfig)
}

// certificate reads the files for each connection, so that a renewal needs no restart.
func (o options) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if o.certFile == "" || o.keyFile == "" {
		return nil, errors.New("--tls-cert and --tls-key are required")
	}
	pair, err := tls.LoadX509KeyPair(o.certFile, o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("loading the serving certificate: %w", err)
	}
	return &pair, nil
}
