package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

const (
	kubeconfigFile     = "kubeconfig"
	tokenFile          = "tokens.csv"
	tokenWebhookFile   = "token-webhook.kubeconfig"
	servingCertFile    = "serving.crt"
	servingKeyFile     = "serving.key"
	frontProxyCertFile = "front-proxy.crt"
	frontProxyKeyFile  = "front-proxy.key"

	frontProxyName = "front-proxy"
)

type credentials struct {
	serving, frontProxy keyPair
	adminToken          string
	// A user's token is this secret followed by the encoded name.
	userTokenPrefix string
}

// Config returns a new config with every right and no client-side rate limit.
func (c *ControlPlane) Config() *rest.Config {
	return &rest.Config{
		Host:            "https://" + loopback(c.apiServerPort),
		BearerToken:     c.credentials.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.serving.cert},
		QPS:             -1,
	}
}

// UserConfig returns a new config for the user of that name, who has no
// rights until RBAC gives some. See Grant.
func (c *ControlPlane) UserConfig(name string) *rest.Config {
	config := c.Config()
	config.BearerToken = c.credentials.userTokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(name))
	return config
}

// Kubeconfig returns the path of a kubeconfig file with every right.
func (c *ControlPlane) Kubeconfig() string { return c.path(kubeconfigFile) }

// WriteKubeconfig writes a kubeconfig file with the host, token and
// certificate authority of config, for a program that a test runs.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "test"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

func (c *ControlPlane) setUpCredentials() error {
	serving, err := selfSigned("localhost")
	if err != nil {
		return err
	}
	frontProxy, err := selfSigned(frontProxyName)
	if err != nil {
		return err
	}
	c.credentials = &credentials{serving: serving, frontProxy: frontProxy, adminToken: rand.Text(), userTokenPrefix: rand.Text()}

	// The API server reads its token file once. A webhook lets tests name users later.
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(c.credentials.reviewToken))
	webhook.Config.SetKeepAlivesEnabled(false)
	webhook.Start()
	c.cleanups = append(c.cleanups, webhook.Close)

	write := func(name string, data []byte) error { return os.WriteFile(c.path(name), data, 0o600) }
	return errors.Join(
		write(servingCertFile, serving.cert),
		write(servingKeyFile, serving.key),
		write(frontProxyCertFile, frontProxy.cert),
		write(frontProxyKeyFile, frontProxy.key),
		write(tokenFile, []byte(c.credentials.adminToken+",admin,admin,system:masters\n")),
		WriteKubeconfig(c.path(tokenWebhookFile), &rest.Config{Host: webhook.URL}),
		WriteKubeconfig(c.Kubeconfig(), c.Config()),
	)
}

func (c *credentials) reviewToken(w http.ResponseWriter, r *http.Request) {
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	encoded, ours := strings.CutPrefix(review.Spec.Token, c.userTokenPrefix)
	if name, err := base64.RawURLEncoding.DecodeString(encoded); ours && err == nil {
		review.Status.Authenticated = true
		review.Status.User.Username = string(name)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// A keyPair is a certificate and its key, in PEM.
type keyPair struct{ cert, key []byte }

// selfSigned makes a certificate for name and 127.0.0.1 that is its own
// authority, and is good for both servers and clients.
func selfSigned(name string) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              []string{name},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key: keyPEM}, err
}
