// Package e2etest runs the mandat program as its users do: an authority and
// gateways, each a process on loopback that ends with the test.
//
// The test's own operator and agents reach the authority directly. The
// processes reach it through [Authority.Link], which a test can cut.
package e2etest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/sdk"
)

// A Program is the path of a mandat binary.
type Program string

// Today returns the program as it is in this checkout.
func Today(t testing.TB) Program {
	t.Helper()
	return Program(testenv.Binary(t))
}

// Released returns the last release, which scripts/setup builds from git's history.
func Released(t testing.TB) Program {
	t.Helper()
	path, err := exec.LookPath(testenv.Tool("released/mandat"))
	testenv.Need(t, "the released program", err)
	return Program(path)
}

// Source returns the folder that the [Released] program was built from.
func (p Program) Source() string { return filepath.Dir(string(p)) }

// Authority is a running "mandat serve". Its methods fail the test on an error.
type Authority struct {
	*testenv.Process
	// Addr is where it listens, for a process that takes its place.
	URL, Addr string
	// Dir is the data folder, and Operator the path of the admin's credential.
	Dir, Operator string
	// Link carries the gateways' and commands' requests to the authority.
	Link *testenv.Link
	// Client signs as the admin, and bypasses Link.
	Client *client.Client
	// Server is what Start runs. Commands runs the commands and the gateways.
	Server, Commands Program

	t      testing.TB
	args   []string
	direct *http.Transport
}

// Serve starts an authority, with further flags for "mandat serve".
func Serve(t testing.TB, flags ...string) *Authority {
	t.Helper()
	return Today(t).Serve(t, flags...)
}

// Serve is [Serve] with this program.
func (p Program) Serve(t testing.TB, flags ...string) *Authority {
	t.Helper()
	a := newAuthority(t, p)
	a.serve(flags)
	own, err := credential.Load(a.Operator)
	must(t, err)
	a.Client, err = client.New(a.URL, own.Key, client.Options{Transport: a.direct})
	must(t, err)
	return a
}

func newAuthority(t testing.TB, p Program) *Authority {
	a := &Authority{t: t, Server: p, Commands: p, Dir: t.TempDir(), Addr: testenv.FreeAddr(t)}
	a.Link = testenv.Proxy(t, a.Addr)
	a.URL, a.Operator = "http://"+a.Link.Addr, filepath.Join(a.Dir, "operator.json")
	a.direct = &http.Transport{MaxIdleConnsPerHost: 64, DialContext: a.dialDirect}
	t.Cleanup(a.direct.CloseIdleConnections)
	return a
}

func (a *Authority) serve(flags []string) {
	a.t.Helper()
	a.args = append([]string{"serve", "--data", a.Dir, "--listen", a.Addr, "--url", a.URL}, flags...)
	a.Start()
}

func (a *Authority) dialDirect(ctx context.Context, network, addr string) (net.Conn, error) {
	if addr == a.Link.Addr {
		addr = a.Addr
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// Start runs the authority on its data folder, as after a Kill.
func (a *Authority) Start() {
	a.t.Helper()
	a.Process = a.Server.Start(a.t, a.Addr, a.args...)
}

// Run runs a command as the admin, unless its arguments have --as, and returns
// its standard output.
func (a *Authority) Run(args ...string) string {
	a.t.Helper()
	cmd := a.Commands.Command(a.t, args...)
	cmd.Env = append(cmd.Env, "MANDAT_CREDENTIAL="+a.Operator)
	p := testenv.Start(a.t, cmd)
	must(a.t, p.Wait())
	return p.Stdout()
}

// AddLead enrols a lead with a grant in YAML or JSON, and returns the path of
// its credential. The verifiers that the grant names must be enrolled first.
func (a *Authority) AddLead(name, ceiling string) string {
	a.t.Helper()
	dir := a.t.TempDir()
	grant, path := filepath.Join(dir, "grant.yaml"), filepath.Join(dir, name+".json")
	must(a.t, os.WriteFile(grant, []byte(ceiling), 0o600))
	a.Run("agent", "add", name, "--grant", grant, "--out", path)
	return path
}

// Lead is [Authority.AddLead], and loads the credential.
func (a *Authority) Lead(name, ceiling string) *sdk.Agent {
	a.t.Helper()
	lead, err := sdk.Load(a.AddLead(name, ceiling), sdk.WithTransport(a.direct))
	must(a.t, err)
	return lead
}

// AddVerifier enrols a verifier at a URL, and returns the path of its credential.
func (a *Authority) AddVerifier(name, audience string) string {
	a.t.Helper()
	path := filepath.Join(a.t.TempDir(), name+".json")
	a.Run("verifier", "add", name, "--audience", audience, "--out", path)
	return path
}

// Revoke stops a name, a DID or a delegation, even while Link is cut.
func (a *Authority) Revoke(target string) api.Stop {
	a.t.Helper()
	stop, err := client.Call(a.t.Context(), a.Client, api.Revoke, api.StopRequest{Target: api.Target{Name: target}})
	must(a.t, err)
	return stop
}

// Gateway is a running "mandat gateway".
type Gateway struct {
	*testenv.Process
	URL string
	// Credential is the path of the verifier's credential.
	Credential string
}

// Gateway enrols a verifier and starts its gateway. The flags say what it
// stands in front of, such as "--http", URL.
func (a *Authority) Gateway(name string, flags ...string) *Gateway {
	a.t.Helper()
	addr := testenv.FreeAddr(a.t)
	return a.gatewayAt("http://"+addr, addr, name, flags)
}

func (a *Authority) gatewayAt(url, addr, name string, flags []string) *Gateway {
	a.t.Helper()
	g := &Gateway{URL: url}
	g.Credential = a.AddVerifier(name, g.URL)
	g.Process = a.Commands.Start(a.t, addr, append([]string{"gateway", "--as", g.Credential, "--listen", addr}, flags...)...)
	return g
}

// Command returns a mandat command, not yet started, that sees none of the
// user's MANDAT_ or OTEL_ settings and has a home folder of its own.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Today(t).Command(t, args...)
}

// Command is [Command] with this program.
func (p Program) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(string(p), args...) //nolint:gosec // running the program is the job
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "MANDAT_") || strings.HasPrefix(setting, "XDG_") || strings.HasPrefix(setting, "OTEL_")
	})
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir)
	return cmd
}

// Start runs a command that serves, and returns once it answers HTTP at addr.
func (p Program) Start(t testing.TB, addr string, args ...string) *testenv.Process {
	t.Helper()
	server := testenv.Start(t, p.Command(t, args...))
	probe := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	testenv.Eventually(t, "mandat "+args[0]+" to answer", func() bool {
		if server.Exited() {
			t.Fatalf("mandat %s ended: %v", args[0], server.Wait())
		}
		resp, err := probe.Get("http://" + addr + "/healthz")
		return err == nil && resp.Body.Close() == nil
	})
	return server
}

// Admitted is the [Outcome] of a call that was let through.
const Admitted = "admitted"

// Outcome sends a GET as an agent. It returns Admitted, or the reason of the
// verifier's refusal, or else the text of what went wrong.
func Outcome(agent *sdk.Agent, url string) string {
	return outcome(agent.Client().Get(url))
}

// Stubborn returns a function like [Outcome] that keeps sending the agent's
// present token, where the SDK would give up after a refusal. Its calls have a trace.
func Stubborn(t testing.TB, agent *sdk.Agent) func(url string) string {
	t.Helper()
	own, err := credential.Parse(agent.Credential())
	must(t, err)
	token, err := agent.Token(t.Context())
	must(t, err)
	prover, hash := dpop.NewProver(own.Key), dpop.Hash([]byte(token))
	return func(url string) string {
		req, err := http.NewRequest(http.MethodGet, url, http.NoBody)
		proof, proofErr := prover.Prove(dpop.Request{Method: http.MethodGet, URL: url, TokenHash: hash}, time.Now())
		if err := errors.Join(err, proofErr); err != nil {
			return err.Error()
		}
		req.Header = http.Header{"Authorization": {"DPoP " + token}, "Dpop": {proof}, "Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}
		return outcome(client.Transport.RoundTrip(req))
	}
}

func outcome(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	var refusal api.Error
	switch {
	case resp.StatusCode == http.StatusOK:
		return Admitted
	case json.Unmarshal(body, &refusal) == nil && refusal.Reason != "":
		return refusal.Reason
	}
	return resp.Status + ": " + string(body)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
