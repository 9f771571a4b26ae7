package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
)

// StartAPIServer starts the API server again, on the same port, and waits
// until it is ready.
func (c *ControlPlane) StartAPIServer(ctx context.Context) error {
	if c.apiServer.running() {
		return errors.New("the API server is already running")
	}
	args := append(c.servingFlags(c.apiServerPort),
		"--advertise-address=127.0.0.1",
		"--external-hostname=127.0.0.1",
		"--endpoint-reconciler-type=none",
		// With Services on loopback too, a webhook or APIService leads nowhere else.
		"--service-cluster-ip-range=127.255.0.0/16",
		"--etcd-servers="+c.EtcdURL(),
		"--watch-cache="+strconv.FormatBool(!c.opts.NoWatchCache),
		"--shutdown-watch-termination-grace-period=2s",
		"--allow-privileged",
		// Pods can be created with no controller to make their service accounts.
		"--disable-admission-plugins=ServiceAccount",

		"--authorization-mode=RBAC",
		"--token-auth-file="+c.path(tokenFile),
		"--authentication-token-webhook-config-file="+c.path(tokenWebhookFile),
		"--authentication-token-webhook-version=v1",
		"--service-account-issuer=https://"+loopback(c.apiServerPort),
		"--service-account-key-file="+c.path(servingKeyFile),
		"--service-account-signing-key-file="+c.path(servingKeyFile),

		"--proxy-client-cert-file="+c.path(frontProxyCertFile),
		"--proxy-client-key-file="+c.path(frontProxyKeyFile),
		"--requestheader-client-ca-file="+c.path(frontProxyCertFile),
		"--requestheader-allowed-names="+frontProxyName,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	)
	var err error
	c.apiServer, err = c.launch(ctx, apiServerBinary, append(args, c.opts.APIServerFlags...), func(ctx context.Context) error {
		if err := c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// The default namespace can appear a moment after the server is ready.
		_, err := c.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
	return err
}

// StopAPIServer shuts the API server down gracefully, as an upgrade would.
func (c *ControlPlane) StopAPIServer(ctx context.Context) error {
	if err := c.apiServer.stop(ctx); err != nil {
		return fmt.Errorf("stopping the API server: %w", err)
	}
	return nil
}

// KillAPIServer ends the API server at once, as a crash would.
func (c *ControlPlane) KillAPIServer() { c.apiServer.kill() }

func (c *ControlPlane) startControllerManager(ctx context.Context, port int) error {
	return c.startComponent(ctx, controllerManagerBinary, port,
		"--service-account-private-key-file="+c.path(servingKeyFile),
		"--root-ca-file="+c.path(servingCertFile),
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
	)
}

func (c *ControlPlane) startComponent(ctx context.Context, binary string, port int, flags ...string) error {
	config := c.Config()
	config.Host = "https://" + loopback(port)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	args := append(c.servingFlags(port),
		"--kubeconfig="+c.Kubeconfig(),
		"--authentication-kubeconfig="+c.Kubeconfig(),
		"--authorization-kubeconfig="+c.Kubeconfig(),
		"--authentication-skip-lookup",
		"--leader-elect=false",
	)
	p, err := c.launch(ctx, binary, append(args, flags...), func(ctx context.Context) error {
		return client.RESTClient().Get().AbsPath("/healthz").Do(ctx).Error()
	})
	if err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, p.kill)
	return nil
}

func (c *ControlPlane) servingFlags(port int) []string {
	return []string{
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
	}
}
