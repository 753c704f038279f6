package mcpguard_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const (
	lookTool = `{"name":"look","annotations":{"readOnlyHint":true},"inputSchema":{"properties":{"region":{"x-mcp-header":"Region"}}}}`
	allTools = lookTool + `,{"name":"edit","annotations":{"destructiveHint":false}},{"name":"wipe"},{"name":"resources/read"}`
	modern   = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
)

// fixture is a guard in front of a server that keeps nobody apart, and records
// what reaches it.
type fixture struct {
	*mandattest.Authority
	t   *testing.T
	url string

	mu      sync.Mutex
	results map[string]string // by method
	// handle, if it returns true, has answered in place of results.
	handle func(http.ResponseWriter, *http.Request, *mcpwire.Message) bool
	seen   []string
}

func newFixture(t *testing.T, config mcpguard.Config, configure ...func(*issuer.Config)) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{Authority: mandattest.New(t, configure...), t: t, results: map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25"}`, "tools/list": `{"tools":[` + allTools + `],"cacheScope":"public"}`,
	}}
	upstream := httptest.NewServer(f)
	t.Cleanup(upstream.Close)
	var guard *mcpguard.Guard
	f.url = f.Tool("srv", func(v *verify.Verifier) http.Handler {
		config.Verifier, config.Log = v, slog.New(slog.NewTextHandler(t.Output(), nil))
		config.Server = mcpwire.Endpoint{URL: upstream.URL, Transport: upstream.Client().Transport}
		var err error
		guard, err = mcpguard.New(config)
		must(t, err)
		return guard
	}) + "/mcp"
	t.Cleanup(guard.Close)
	return f
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, err := mcpwire.Parse(body)
	if err != nil {
		m = &mcpwire.Message{Method: r.Method}
	}
	f.mu.Lock()
	f.seen = append(f.seen, fmt.Sprint(r.Method, " ", string(body), r.Header))
	handle, result := f.handle, f.results[m.Method]
	f.mu.Unlock()
	switch {
	case handle != nil && handle(w, r, m):
	case !m.IsRequest():
		w.WriteHeader(http.StatusAccepted)
	default:
		if result == "" {
			result = "{}"
		}
		w.Header().Set(mcpwire.HeaderSession, "upstream-session")
		w.Header().Set(mcpwire.HeaderApproval, "forged")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
	}
}

func (f *fixture) answer(method, result string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results[method] = result
}

func (f *fixture) intercept(handle func(http.ResponseWriter, *http.Request, *mcpwire.Message) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handle = handle
}

// stream makes the server answer a method with an event stream.
func (f *fixture) stream(method string, script func(r *http.Request, m *mcpwire.Message, send func(string))) {
	f.intercept(func(w http.ResponseWriter, r *http.Request, m *mcpwire.Message) bool {
		if m.Method == method {
			w.Header().Set("Content-Type", "text/event-stream")
			script(r, m, func(event string) {
				fmt.Fprint(w, event+"\r\n\r\n")
				w.(http.Flusher).Flush()
			})
		}
		return m.Method == method
	})
}

// saw counts the requests that reached the server and hold text.
func (f *fixture) saw(text string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(f.seen), func(seen string) bool { return !strings.Contains(seen, text) }))
}

func (f *fixture) await(text string) {
	f.t.Helper()
	testenv.Eventually(f.t, "the server to get "+text, func() bool { return f.saw(text) > 0 })
}

// send makes a request: a GET if body is empty. Headers are names and values in turn.
func (f *fixture) send(agent *sdk.Agent, body string, headers ...string) *http.Response {
	f.t.Helper()
	verb := http.MethodPost
	if body == "" {
		verb = http.MethodGet
	}
	req, err := http.NewRequestWithContext(f.t.Context(), verb, f.url, strings.NewReader(body))
	must(f.t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := agent.Client().Do(req)
	must(f.t, err)
	f.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// post returns the status, a space and the body.
func (f *fixture) post(agent *sdk.Agent, body string, headers ...string) string {
	f.t.Helper()
	resp := f.send(agent, body, headers...)
	text, err := io.ReadAll(resp.Body)
	must(f.t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

// open returns the headers of a new session's requests.
func (f *fixture) open(agent *sdk.Agent) []string {
	f.t.Helper()
	id := f.send(agent, request("initialize", `"capabilities":{"roots":{}}`)).Header.Get(mcpwire.HeaderSession)
	if id == "" || id == "upstream-session" {
		f.t.Fatalf("the session id is %q", id)
	}
	return []string{mcpwire.HeaderSession, id, "Accept", "application/json, text/event-stream"}
}

func request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params)
}

func call(tool, args string) string {
	return request("tools/call", fmt.Sprintf(`"name":%q,"arguments":%s`, tool, args))
}

// want checks that got holds each part, and none that begins with "!".
func want(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(got, text) == absent {
			t.Errorf("want %s in %.600s", part, got)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
