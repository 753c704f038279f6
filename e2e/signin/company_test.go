// Package signin tests sign-in as a company has it: a real OpenID provider, two replicas
// on Postgres, a gateway, the official MCP clients, and people in Chromium.
package signin

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const settings = `
providers:
  - name: corp
    issuer: %s
    audience: mandat
    client_id: mandat
    client_secret_file: corp.secret
    leads: [assistants]
    permissions: [{group: staff, grant: {tools: [desk/who, host/lookup]}}]
sign_in: {lead: assistants, bearer: true}
`

type company struct {
	*e2etest.Authority
	*balancer
	issuer, provider, gateway string
}

func newCompany(t *testing.T) *company {
	dir, secret := t.TempDir(), rand.Text()
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	// Under another name the provider is another site, as SameSite cookies see it.
	c := &company{balancer: new(balancer), provider: "http://" + strings.Replace(testenv.FreeAddr(t), "127.0.0.1", "localhost", 1)}
	front := httptest.NewUnstartedServer(c.balancer)
	t.Cleanup(front.Close)
	c.issuer = "http://" + front.Listener.Addr().String()
	provider := testenv.Start(t, testenv.Node(t, "oidc-login.js", c.provider, c.issuer, secret))

	write("corp.secret", secret)
	flags := []string{
		"--url", c.issuer, "--postgres", testenv.Database(t), "--secret-file", write("secret", rand.Text()+rand.Text()),
		"--config", write("mandat.yaml", fmt.Sprintf(settings, c.provider)),
	}
	c.Authority = e2etest.Serve(t, flags...)
	c.replicas = [2]string{c.Addr, testenv.FreeAddr(t)}
	c.Server.Start(t, c.replicas[1], append([]string{"serve", "--data", t.TempDir(), "--listen", c.replicas[1]}, flags...)...)
	front.Start()

	addr, desk := testenv.FreeAddr(t), filepath.Join(dir, "desk.json")
	c.gateway = "http://" + addr + "/mcp"
	c.Run("verifier", "add", "desk", "--audience", "http://"+addr, "--accept-bearer", "--out", desk)
	c.Run("agent", "add", "assistants", "--sign-in", "--grant", write("grant.yaml", "{tools: [desk/*, host/*], ttl: 8h}"))
	c.Commands.Start(t, addr, "gateway", "--as", desk, "--listen", addr, "--", python(t, "python"), source("e2e/testdata/who_mcp.py"), "desk")
	testenv.Eventually(t, "the provider", func() bool { return strings.Contains(provider.Stdout(), "listening") })
	return c
}

// admits reports whether the gateway lets a bearer in.
func (c *company) admits(t *testing.T, bearer string) bool {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.gateway, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	must(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + bearer}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode != http.StatusUnauthorized
}

// A balancer sends requests to the replicas in turn, but a refresh to the one that
// did not issue its token. It notes each token that was issued, and changes nothing.
type balancer struct {
	replicas [2]string
	turn     atomic.Uint32

	mu     sync.Mutex
	issued []issue
}

type issue struct {
	api.TokenReply
	subject, grantType string
	replica            int
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	replica := int(b.turn.Add(1) % 2)
	proxy := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", b.replicas[replica] },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	if r.URL.Path == api.TokenPath {
		body, _ := io.ReadAll(r.Body) // the replica refuses one that is cut short
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body))
		for _, earlier := range b.issuedTo("") {
			if earlier.RefreshToken == form.Get("refresh_token") {
				replica = 1 - earlier.replica
			}
		}
		proxy.ModifyResponse = func(resp *http.Response) error { return b.note(resp, form.Get("grant_type"), replica) }
	}
	proxy.ServeHTTP(w, r)
}

func (b *balancer) note(resp *http.Response, grantType string, replica int) error {
	if resp.StatusCode != http.StatusOK {
		return nil
	}
	body, err := io.ReadAll(resp.Body)
	var reply api.TokenReply
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	if err != nil {
		return err
	}
	claims, err := token.PeekInsecure(reply.AccessToken)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.issued = append(b.issued, issue{reply, claims.Subject, grantType, replica})
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// issuedTo returns a subject's tokens, oldest first, or with "" everyone's.
func (b *balancer) issuedTo(subject string) (found []issue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, i := range b.issued {
		if subject == "" || i.subject == subject {
			found = append(found, i)
		}
	}
	return found
}

func source(path string) string { return filepath.Join(testenv.Root(), filepath.FromSlash(path)) }

// python finds one of the environments that scripts/setup makes.
func python(t *testing.T, environment string) string {
	t.Helper()
	path, err := exec.LookPath(testenv.Tool(environment + "/bin/python"))
	testenv.Need(t, "Python with the MCP client", err)
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
