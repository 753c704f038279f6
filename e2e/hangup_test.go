//go:build unix

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// hangUp sends SIGHUP, and waits for one more log line with that text.
func hangUp(t *testing.T, p *testenv.Process, logged string) {
	t.Helper()
	before := strings.Count(p.Output(), logged)
	p.Signal(syscall.SIGHUP)
	testenv.Eventually(t, logged, func() bool { return strings.Count(p.Output(), logged) > before })
}

func rewrite(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestHTTPGatewayReloads(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(entered)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	t.Cleanup(upstream.Close)
	a := e2etest.Serve(t)
	tools, secret := tempFile(t, "tools: {slow: {route: GET /slow}}"), tempFile(t, "old")
	g := a.Gateway("api", "--http", upstream.URL, "--tools", tools, "--upstream-secret-file", secret)
	lead := a.Lead("lead", "tools: [api/*]")
	get := func(path string) string {
		return string(sure(io.ReadAll(sure(lead.Client().Get(g.URL + path)).Body)))
	}
	wantCall(t, "an unlisted route", lead, g.URL+"/new", api.ReasonTool)
	underWay := make(chan string, 1)
	go func() { underWay <- e2etest.Outcome(lead, g.URL+"/slow") }()
	<-entered

	rewrite(t, tools, "tools: {new: {route: GET /new}}")
	rewrite(t, secret, "new")
	hangUp(t, g.Process, "reloaded")
	wantText(t, get("/new"), "Bearer new")
	wantCall(t, "a removed route", lead, g.URL+"/slow", api.ReasonTool)
	close(release)
	wantText(t, <-underWay, e2etest.Admitted)

	rewrite(t, secret, "newer")
	for text, why := range map[string]string{"": "cannot reload", "tools: {new: {tier: raed}}": "the tier must", "tools: {new: {}}": "needs a route"} {
		rewrite(t, tools, text)
		hangUp(t, g.Process, why)
		if got := get("/new"); got != "Bearer new" {
			t.Errorf("after the tools file %q: %s", text, got)
		}
	}
	if stop := a.Revoke("lead"); len(stop.Verifiers) != 1 || !stop.Verifiers[0].Acknowledged {
		t.Errorf("want the gateway's one lease: %+v", stop.Verifiers)
	}
}

func TestMCPGatewayReloads(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if m, err := mcpwire.Parse(body); err == nil && m.IsRequest() {
			w.Header().Set(mcpwire.HeaderSession, "upstream")
			_, _ = w.Write(mcpwire.NewResult(m.ID, mcpwire.Object{"got": mcpwire.JSON(r.Header.Get("Authorization"))}).Bytes())
		}
	}))
	t.Cleanup(upstream.Close)
	a := e2etest.Serve(t)
	tools, secret := tempFile(t, "tools: {echo: {tier: read}}"), tempFile(t, "old")
	g := a.Gateway("srv", "--mcp", upstream.URL, "--tools", tools, "--upstream-secret-file", secret)
	lead, session := a.Lead("lead", "{tools: [srv/*], tier: read}"), http.Header{}
	send := func(body string) string {
		req := sure(http.NewRequest(http.MethodPost, g.URL+"/mcp", strings.NewReader(body)))
		req.Header = session
		resp := sure(lead.Client().Do(req))
		if id := resp.Header.Get(mcpwire.HeaderSession); id != "" {
			session.Set(mcpwire.HeaderSession, id)
		}
		return string(sure(io.ReadAll(resp.Body)))
	}
	if send(string(mcpwire.NewRequest(mcpwire.Initialize, mcpwire.Hello()).Bytes())); len(session) == 0 {
		t.Fatal("no session")
	}
	const echo = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`
	wantText(t, send(echo), "Bearer old")

	rewrite(t, secret, "new")
	hangUp(t, g.Process, "reloaded")
	wantText(t, send(echo), "Bearer new")

	rewrite(t, tools, "tools: {echo: {tier: write}}")
	hangUp(t, g.Process, "reloaded")
	wantText(t, send(echo), `"reason":"tier"`)
	rewrite(t, tools, "tools: {echo: {tier: read, route: GET /}}")
	hangUp(t, g.Process, "takes no route")
	wantText(t, send(echo), `"reason":"tier"`)
}

func TestReloadKeepsASecretFromStandardInput(t *testing.T) {
	t.Parallel()
	a, addr := e2etest.Serve(t), testenv.FreeAddr(t)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	t.Cleanup(upstream.Close)
	cmd := e2etest.Command(t, "gateway", "--as", a.AddVerifier("api", "http://"+addr), "--listen", addr, "--http", upstream.URL, "--upstream-secret-file", "-")
	cmd.Stdin = strings.NewReader("piped")
	g := testenv.Start(t, cmd)
	testenv.Eventually(t, "the gateway", func() bool { return g.Stdout() != "" })
	hangUp(t, g, "reloaded")
	wantText(t, a.Run("call", "--as", a.AddLead("lead", "tools: [api/*]"), "http://"+addr), "Bearer piped")
}

// certify writes a new certificate for loopback, and returns what trusts only that.
func certify(t *testing.T, certFile, keyFile string) *tls.Config {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := sure(x509.CreateCertificate(rand.Reader, template, template, public, private))
	rewrite(t, certFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	rewrite(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(private))})))
	roots := x509.NewCertPool()
	roots.AddCert(sure(x509.ParseCertificate(der)))
	return &tls.Config{RootCAs: roots}
}

func TestServersReloadTheirCertificate(t *testing.T) {
	t.Parallel()
	verifier := e2etest.Serve(t).AddVerifier("api", "https://api.example")
	for _, args := range [][]string{{"serve"}, {"--as", verifier, "gateway", "--http", idleUpstream(t)}} {
		addr, cert, key := testenv.FreeAddr(t), filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
		first := certify(t, cert, key)
		server := testenv.Start(t, e2etest.Command(t, append(args, "--listen", addr, "--tls-cert", cert, "--tls-key", key)...))
		testenv.Eventually(t, "the server", func() bool { return server.Stdout() != "" })
		wantTrusted := func(config *tls.Config) {
			t.Helper()
			conn, err := tls.Dial("tcp", addr, config)
			must(t, err)
			must(t, conn.Close())
		}
		wantTrusted(first)
		second := certify(t, cert, key)
		hangUp(t, server, "reloaded the TLS certificate")
		wantTrusted(second)
		certify(t, cert, filepath.Join(t.TempDir(), "another key"))
		hangUp(t, server, "does not match")
		wantTrusted(second)
	}
}

func TestConnectEndsItsRootOnHangup(t *testing.T) {
	t.Parallel()
	upstream, _ := echoServer(t, "echo")
	a := e2etest.Serve(t)
	g := a.Gateway("srv", "--mcp", upstream)
	cmd := e2etest.Command(t, "connect", "--as", a.AddLead("lead", "tools: [srv/*]"), g.URL+"/mcp")
	requests := sure(cmd.StdinPipe())
	connect := testenv.Start(t, cmd)
	sure(requests.Write(append(mcpwire.NewRequest(mcpwire.Initialize, mcpwire.Hello()).Bytes(), '\n')))
	testenv.Eventually(t, "a reply", func() bool { return connect.Stdout() != "" })
	connect.Signal(syscall.SIGHUP)
	must(t, connect.Wait())
	page := sure(client.Call(t.Context(), a.Client, api.Delegations, api.DelegationQuery{Ended: true}))
	if len(page.Delegations) != 1 || page.Delegations[0].State != api.Stopped {
		t.Errorf("want one stopped root: %+v", page.Delegations)
	}
}
