//go:build linux

package overload

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
)

const (
	capKB = 512 << 10
	// patience only ends a test that would hang. It is short of the 30 s for which a body may stall.
	patience = 25 * time.Second

	everything = `{tools: ["api/*", "mcp/*", "host/*"]}`
	budgeted   = `{tools: ["api/*", "mcp/*", "host/*"], budget: {calls: 1000000}}`
	ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	asJSON     = "application/json"
	asForm     = "application/x-www-form-urlencoded"
)

// site is an authority with an HTTP gateway and an MCP gateway.
type site struct {
	*e2etest.Authority
	api, mcp *e2etest.Gateway
	// The authority must decide each call of the supervised one.
	honest, supervised *sdk.Agent
	transport          *http.Transport
}

func newSite(t testing.TB, flags ...string) *site {
	// The limit counts every private page that is mapped, and ends a process that wants more.
	capped := filepath.Join(t.TempDir(), "mandat")
	script := fmt.Sprintf("#!/bin/sh\nulimit -d %d && exec '%s' \"$@\"\n", capKB, testenv.Binary(t))
	must(t, os.WriteFile(capped, []byte(script), 0o700))

	upstream := httptest.NewServer(http.HandlerFunc(answer))
	t.Cleanup(upstream.Close)
	s := &site{Authority: e2etest.Program(capped).Serve(t, flags...), transport: &http.Transport{DisableKeepAlives: true}}
	s.api, s.mcp = s.Gateway("api", "--http", upstream.URL), s.Gateway("mcp", "--mcp", upstream.URL+"/mcp")
	s.honest, s.supervised = s.Lead("honest", everything), s.Lead("supervised", budgeted)
	return s
}

// answer is the upstream of both gateways.
func answer(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/mcp" {
		_, _ = io.Copy(io.Discard, r.Body)
		return
	}
	body, _ := io.ReadAll(r.Body)
	if m, err := mcpwire.Parse(body); err == nil && m.IsRequest() {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","tools":[{"name":"edit"}]}}`, m.ID)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
}

// honestRound is a sub-agent's whole life, and a supervised call. Every call
// needs its gateway's lease, and the stop needs both gateways to sync.
func (s *site) honestRound(ctx context.Context) error {
	child, err := s.honest.Delegate(ctx, sdk.Request{})
	if err != nil {
		return fmt.Errorf("delegate: %w", err)
	}
	if _, err := child.Check(ctx, sdk.Call{Tool: "look", Tier: grant.Read}); err != nil {
		return fmt.Errorf("ask the host: %w", err)
	}
	for _, agent := range []*sdk.Agent{child, s.supervised} {
		if got := e2etest.Outcome(agent, s.api.URL); got != e2etest.Admitted {
			return fmt.Errorf("call the API: %s", got)
		}
	}
	if got := outcome(child.Client().Post(s.mcp.URL+"/mcp", asJSON, strings.NewReader(ping))); got != "200" {
		return fmt.Errorf("call the MCP server: %s", got)
	}
	return child.Close()
}

// during runs a flood beside an honest agent, none of whose calls may fail.
// What the flood leaves open stays so for a last round, and an operator's stop.
func (s *site) during(t *testing.T, name string, flood func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if s.Exited() || s.api.Exited() || s.mcp.Exited() {
			t.Fatal("a process has ended")
		}
		var honest sync.WaitGroup
		flooding, end := context.WithCancel(t.Context())
		defer honest.Wait()
		defer end()
		honest.Go(func() {
			for last := false; !last; time.Sleep(50 * time.Millisecond) {
				last = flooding.Err() != nil
				if err := s.honestRound(t.Context()); err != nil {
					t.Errorf("the honest agent could not %v", err)
					return
				}
			}
		})
		flood(t)

		doomed, err := s.honest.Delegate(t.Context(), sdk.Request{})
		must(t, err)
		stop := s.Revoke(doomed.DID().String())
		if len(stop.Verifiers) != 2 || slices.ContainsFunc(stop.Verifiers, func(v api.Confirmation) bool { return !v.Acknowledged }) {
			t.Errorf("not both gateways confirmed a stop: %+v", stop.Verifiers)
		}
		t.Logf("peak MB so far: authority %d, HTTP gateway %d, MCP gateway %d", peakMB(t, s.Process), peakMB(t, s.api.Process), peakMB(t, s.mcp.Process))
	})
}

func peakMB(t *testing.T, p *testenv.Process) (kB int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	must(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kB); err != nil || kB > capKB {
		t.Errorf("a process had %d kB at its peak: %v", kB, err)
	}
	return kB >> 10
}

// A sender signs by hand, so that it can send what no SDK would.
type sender struct {
	*site
	key   did.Key
	token string
}

func (s *site) stranger() sender { return sender{site: s, key: did.NewKey()} }

func (s *site) as(t testing.TB, agent *sdk.Agent) sender {
	own, err := credential.Parse(agent.Credential())
	must(t, err)
	token, err := agent.Token(t.Context())
	must(t, err)
	return sender{s, own.Key, token}
}

// header signs a POST, and returns the address to send it to. The test's own
// requests bypass the link in front of the authority.
func (s sender) header(url, contentType, bodyHash string) (header http.Header, addr, path string) {
	header = http.Header{"Content-Type": {contentType}}
	signed := dpop.Request{Method: http.MethodPost, URL: url, BodyHash: bodyHash}
	if s.token != "" {
		signed.TokenHash = dpop.Hash([]byte(s.token))
		header.Set("Authorization", "DPoP "+s.token)
	}
	proof, _ := dpop.NewProver(s.key).Prove(signed, time.Now()) // a bad one shows in the answer
	header.Set("DPoP", proof)
	addr, path, _ = strings.Cut(strings.TrimPrefix(strings.Replace(url, s.Link.Addr, s.Addr, 1), "http://"), "/")
	return header, addr, "/" + path
}

// postAtOnce sends copies of a request, and counts their outcomes.
func (s sender) postAtOnce(copies int, url, contentType string, body []byte) map[string]int {
	hash, counts := dpop.Hash(body), map[string]int{}
	var mu sync.Mutex
	var sending sync.WaitGroup
	for range copies {
		sending.Go(func() {
			header, addr, path := s.header(url, contentType, hash)
			req, _ := http.NewRequest(http.MethodPost, "http://"+addr+path, bytes.NewReader(body))
			req.Header = header
			got := outcome((&http.Client{Transport: s.transport, Timeout: patience}).Do(req))
			mu.Lock()
			defer mu.Unlock()
			counts[got]++
		})
	}
	sending.Wait()
	return counts
}

// stall claims a body of some length, and sends only its start.
func (s sender) stall(t *testing.T, url, contentType string, length int, start, padding string) net.Conn {
	header, addr, path := s.header(url, contentType, "a hash")
	var text strings.Builder
	_ = header.Write(&text)
	return open(t, addr, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n%s%s\r\n%s", path, addr, length, &text, padding, start))
}

// open sends text on a connection that lasts until the test ends, or the server hangs up.
func open(t *testing.T, addr, text string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	must(t, err)
	t.Cleanup(func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // leaves no port waiting
		_ = conn.Close()
	})
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, _ = io.WriteString(conn, text)
	return conn
}

// inWaves lets a server catch up now and then. The connections add up all the
// same, but a slow machine does not fall behind by more than a lease.
func inWaves(t *testing.T, addr string, count int, connect func()) {
	for i := range count {
		if connect(); i%50 == 49 {
			heard(open(t, addr, "GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n"))
		}
	}
}

const hungUp = "hung up"

// heard waits for what the server makes of a stalled connection.
func heard(conn net.Conn) string {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return hungUp
	}
	return outcome(resp, err)
}

// outcome is the status, with a refusal's reason or code.
func outcome(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	var reply struct {
		api.Error
		Context api.Ruling `json:"context"`
	}
	_ = json.UnmarshalRead(resp.Body, &reply) // any other body has neither
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", cmp.Or(reply.Reason, reply.Code, reply.Context.Reason)))
}

// wantOnly checks that the first outcome came, and none but those listed.
func wantOnly(t *testing.T, counts map[string]int, outcomes ...string) {
	t.Helper()
	t.Log(counts)
	for got := range counts {
		if !slices.Contains(outcomes, got) || counts[outcomes[0]] == 0 {
			t.Fatalf("got %v, want %q", counts, outcomes)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
