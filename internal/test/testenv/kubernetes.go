package testenv

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// A Cluster is a kube-apiserver with its etcd, and no node. As in a real one, its certificate
// is from its own CA, and only those who are logged in can read its discovery document.
type Cluster struct {
	// URL is also the issuer of its service accounts' tokens.
	URL    string
	CAFile string

	t      testing.TB
	admin  string // a token
	server *Process
	client *http.Client // nil until it is ready
}

// Kubernetes starts a cluster. That takes seconds, so it does not wait: the first request does.
func Kubernetes(t testing.TB) *Cluster {
	t.Helper()
	apiServer, err := find("kube-apiserver")
	etcd, etcdErr := find("etcd")
	Need(t, "kube-apiserver", errors.Join(err, etcdErr))
	dir, addr, store, peer := t.TempDir(), FreeAddr(t), "http://"+FreeAddr(t), "http://"+FreeAddr(t)
	c := &Cluster{URL: "https://" + addr, CAFile: filepath.Join(dir, "apiserver.crt"), t: t, admin: rand.Text()}
	Start(t, exec.Command(etcd, "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile, users := filepath.Join(dir, "accounts.key"), filepath.Join(dir, "users.csv")
	if err := errors.Join(
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600),
		os.WriteFile(users, []byte(c.admin+",admin,admin,system:masters\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(addr)
	c.server = Start(t, exec.Command(apiServer, "--etcd-servers", store, "--cert-dir", dir,
		"--bind-address", host, "--secure-port", port, "--advertise-address", host, "--endpoint-reconciler-type=none",
		"--token-auth-file", users, "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer", c.URL, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile))
	return c
}

// Token returns a token such as the kubelet projects into a pod. It makes the
// service account, in the namespace "default", if there is none.
func (c *Cluster) Token(account, audience string, seconds int) string {
	c.t.Helper()
	c.await()
	const accounts = "/api/v1/namespaces/default/serviceaccounts"
	Eventually(c.t, "a service account", func() bool { // the namespace comes a moment later
		status, _ := c.Send(http.MethodPost, accounts, fmt.Sprintf(`{"metadata":{"name":%q}}`, account))
		return status == http.StatusCreated || status == http.StatusConflict
	})
	_, body := c.Send(http.MethodPost, accounts+"/"+account+"/token", fmt.Sprintf(`{"spec":{"audiences":[%q],"expirationSeconds":%d}}`, audience, seconds))
	var reply struct {
		Status struct {
			Token string `json:"token"`
		} `json:"status"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.Status.Token == "" {
		c.t.Fatalf("kube-apiserver gave no token: %s", body)
	}
	return reply.Status.Token
}

// Controllers starts those that make and count a workload's pods. Nothing runs the pods.
func (c *Cluster) Controllers() {
	c.t.Helper()
	manager, err := find("kube-controller-manager")
	Need(c.t, "kube-controller-manager", err)
	Start(c.t, exec.Command(manager, "--kubeconfig", c.Config(), "--secure-port=0", "--leader-elect=false",
		"--controllers=serviceaccount,deployment,replicaset,statefulset,disruption"))
}

// Config returns the path of the admin's kubeconfig.
func (c *Cluster) Config() string {
	c.t.Helper()
	c.await()
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"c"}}],
		"clusters":[{"name":"c","cluster":{"server":%q,"certificate-authority":%q}}],"users":[{"name":"c","user":{"token":%q}}]}`, c.URL, c.CAFile, c.admin)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// Helm returns a helm command, not yet started, that sees none of the user's settings and clusters.
func Helm(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	helm, err := find("helm")
	Need(t, "helm", err)
	cmd := exec.Command(helm, args...)
	cmd.Dir, cmd.Env = root, []string{"HOME=" + t.TempDir()}
	return cmd
}

func (c *Cluster) await() {
	c.t.Helper()
	if c.client == nil {
		Eventually(c.t, "kube-apiserver to be ready", c.ready)
	}
}

func (c *Cluster) ready() bool {
	if c.server.Exited() {
		c.t.Fatalf("kube-apiserver ended: %v", c.server.Wait())
	}
	roots := x509.NewCertPool()
	if text, _ := os.ReadFile(c.CAFile); !roots.AppendCertsFromPEM(text) {
		return false
	}
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	status, _ := c.Send(http.MethodGet, "/readyz", "")
	return status == http.StatusOK
}

// Send asks as the admin, after Token or Config. It returns the status 0 if there was no answer.
func (c *Cluster) Send(method, path, body string) (int, []byte) {
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	req.Header = http.Header{"Authorization": {"Bearer " + c.admin}, "Content-Type": {"application/json"}}
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body) // one that is cut short does not parse
	return resp.StatusCode, reply
}
