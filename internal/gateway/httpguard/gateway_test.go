package httpguard

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

type fixture struct {
	authority   *mandattest.Authority
	agent       *sdk.Agent
	client      http.RoundTripper // the agent's, at first
	url         string
	upstream    *httptest.Server
	reached     atomic.Int64
	connections atomic.Int64
}

func start(t testing.TB, ceiling, tools string, upstream http.HandlerFunc, configure ...func(*issuer.Config)) *fixture {
	t.Helper()
	f := &fixture{authority: mandattest.New(t, configure...)}
	f.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.reached.Add(1)
		upstream(w, r)
	}))
	f.upstream.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			f.connections.Add(1)
		}
	}
	f.upstream.Start()
	t.Cleanup(f.upstream.Close)
	config := Config{Upstream: f.upstream.URL + "/base", Transport: &http.Transport{}, MaxBody: 1000, Log: slog.New(slog.DiscardHandler)}
	var err error
	config.Secret, err = Secret{}.With("X-Api-Key", "s3cret")
	must(t, err)
	if tools != "" {
		config.Tools, err = toolsfile.Parse([]byte(tools))
		must(t, err)
	}
	f.url = f.authority.Tool("api", func(v *verify.Verifier) http.Handler {
		config.Verifier = v
		handler, err := New(config)
		must(t, err)
		return handler
	})
	f.agent = f.authority.Lead("lead", ceiling)
	f.client = f.agent.Client().Transport
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s\n", r.Method, r.RequestURI, body)
	_ = r.Header.Write(w)
}

// send takes "METHOD TARGET [BODY]" and headers as "Name: value".
func (f *fixture) send(t testing.TB, line string, headers ...string) *http.Response {
	t.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	req, err := http.NewRequestWithContext(t.Context(), words[0], f.url+words[1], strings.NewReader(words[2]))
	must(t, err)
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ": "); ok {
			req.Header[name] = append(req.Header[name], value)
		}
	}
	resp, err := f.client.RoundTrip(req)
	must(t, err)
	return resp
}

func text(t testing.TB, resp *http.Response) string {
	t.Helper()
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return string(body)
}

// An exchange wants a status, and text in the upstream's mirror or the refusal.
type exchange struct {
	line, header string
	status       int
	want         string
}

func (f *fixture) expect(t *testing.T, exchanges []exchange) {
	t.Helper()
	for _, e := range exchanges {
		before := f.reached.Load()
		resp := f.send(t, e.line, strings.Split(e.header, "\n")...)
		if got := text(t, resp); resp.StatusCode != e.status || !strings.Contains(got, e.want) {
			t.Errorf("%.80s [%s]: got %d %s\nwant %d %s", e.line, e.header, resp.StatusCode, got, e.status, e.want)
		}
		if reached := f.reached.Load() > before; reached != (e.status == http.StatusOK) {
			t.Errorf("%.80s: reached the upstream: %t", e.line, reached)
		}
	}
}

const (
	anything = "tools: [api/*]"
	asJSON   = "Content-Type: application/json"
	asForm   = "Content-Type: application/x-www-form-urlencoded"
)

func TestGrantJudgesPathQueryAndBody(t *testing.T) {
	start(t, `
tier: write
tools:
  api/DELETE: {}
  api/PUT: {args: {path: {}, body: {}}}
  api/GET:
    args:
      path: {path_under: [/docs]}
      query: {optional: true, fields: {user: {none_of: [root]}}}
  api/POST:
    args:
      path: {equals: /pay}
      body: {other_fields: allow, fields: {to: {equals: bob}, amount: {max: 500, optional: true}}}
`, "", mirror).expect(t, []exchange{
		{"GET /docs/a%20b?user=al+x", "", 200, "GET /base/docs/a%20b?user=al+x "},
		{"GET /%64ocs/what%3F", "", 200, "GET /base/%64ocs/what%3F "},
		{"GET /docs?us%65r=al", "", 200, "?us%65r=al "},
		{"GET /docsx", "", 403, "outside"},
		{"GET /docs?user=%72oot", "", 403, "excluded"},
		{"GET /docs?user=al&user=root", "", 403, "list"},
		{"GET /docs?other=1", "", 403, "other"},
		{"GET /docs {}", asJSON, 403, "body"},
		{"DELETE /docs", "", 403, `"tier"`},
		{"PATCH /docs", "", 403, `"tool"`},
		{`POST /pay {"to": "bob", "amount": 500.0}`, asJSON, 200, `/base/pay {"to": "bob", "amount": 500.0}`},
		{`POST /pay {"to":"bob","amount":501}`, asJSON, 403, "too large"},
		{"POST /pay to=bob", asForm, 200, "/base/pay to=bob"},
		{"POST /pay to=eve", asForm, 403, "not the allowed"},
		{`POST /pay {"to":"eve","x":"&to=bob&"}`, asForm, 403, "body: json"},
		{`POST /pay {"to":"bob"}`, "Content-Type: text/plain", 403, "string"},
		{`POST /pay {"to":"bob"}`, "", 403, "cannot be read"},
		{`POST /pay {"to":"bob"}`, asJSON + "\nConnection: Content-Type", 200, asJSON},
		{"PUT /file \xff\x00", "Content-Type: image/png", 200, "/base/file \xff\x00"},
		{"PUT /file " + strings.Repeat("x", 1001), "", 413, "too_large"},
	})
}

func TestNamedRoutes(t *testing.T) {
	start(t, `{tier: write, tools: {api/*: {}, api/get: {args: {id: {one_of: ["7"]}}}}}`, `
version: 1
tools:
  get: {route: "GET /tickets/{id}"}
  close: {route: "POST /tickets/{id}/close", tier: critical}
  export: {route: GET /export, scope: [export]}
  POST: {}
`, mirror).expect(t, []exchange{
		{"GET /tickets/7", "", 200, "/base/tickets/7"},
		{"GET /tickets/8", "", 403, `"argument"`},
		{"GET /export", "", 403, `"scope"`},
		{"GET /other", "", 403, "no tool has"},
		{"POST /other", "", 200, "/base/other"},
		{"POST /tickets/7/close", "", 403, `"tier"`},
		{"POST /tickets/7/Close/", "", 403, "letter case"},
	})
}

func TestUpstreamSeesOnlyTheCheckedIdentity(t *testing.T) {
	f := start(t, anything, "", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Location", "/base/next?a=1")
		mirror(w, r)
	})
	resp := f.send(t, "GET /", "mandat-agent: forged", "Mandat_Subject: forged", "Mandat.Decision: forged", "X-Api-Key: forged",
		"X_Api_Key: forged", "X-Forwarded-User: forged", "X-Forwarded-For: forged", "Remote-User: forged", "Cookie: forged",
		"Connection: Upgrade, Mandat-Agent, X-Api-Key", "Upgrade: forged", "Accept: text/csv")
	got, id := text(t, resp), f.agent.DID().String()
	for _, want := range []string{
		"Mandat-Agent: " + id, "Mandat-Subject: " + id, "Mandat-Decision: dec_", resp.Header.Get("Mandat-Decision"),
		"X-Api-Key: s3cret", "Accept: text/csv",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
	if strings.Contains(got, "forged") || strings.Contains(got, "eyJ") {
		t.Errorf("the agent's headers got through:\n%s", got)
	}
	if resp.Header.Get("Set-Cookie") != "" || resp.Header.Get("Location") != f.url+"/next?a=1" {
		t.Errorf("the response has %v", resp.Header)
	}

	stranger, err := http.Get(f.url)
	must(t, err)
	if text(t, stranger); stranger.StatusCode != http.StatusUnauthorized || f.reached.Load() != 1 {
		t.Errorf("a request without a token got %s", stranger.Status)
	}
}

func TestStopCutsARunningResponse(t *testing.T) {
	hungUp := make(chan struct{})
	f := start(t, anything, "", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		close(hungUp)
	})
	resp := f.send(t, "GET /events")
	defer resp.Body.Close()
	stream := bufio.NewReader(resp.Body)
	if line, err := stream.ReadString('\n'); line != "first\n" {
		t.Fatalf("got %q, %v while the stream is open", line, err)
	}
	f.authority.Revoke("lead")
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the cut response looks complete")
	}
	<-hungUp
}

// A lead's client repeats a request that is refused as expired, under a new root.
func TestACallThatOutlivesItsDelegationIsNotRepeated(t *testing.T) {
	t.Parallel()
	f := start(t, "{ttl: 3s, tools: [api/POST]}", "", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	resp := f.send(t, "POST /transfer")
	if got := text(t, resp); resp.StatusCode == http.StatusUnauthorized || !strings.Contains(got, "part of its effect") || f.reached.Load() != 1 {
		t.Errorf("the call was made %d times, and answered with %d %s", f.reached.Load(), resp.StatusCode, got)
	}
}

func TestUpstreamConnectionIsKeptAndItsLossReported(t *testing.T) {
	f := start(t, anything, "", mirror)
	for range 20 {
		text(t, f.send(t, "POST / {}", asJSON))
	}
	if n := f.connections.Load(); n > 5 {
		t.Errorf("20 calls in turn took %d connections", n)
	}
	f.upstream.Close()
	f.expect(t, []exchange{{"GET /", "", 502, "did not answer"}})
}
