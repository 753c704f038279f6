package mcpsdk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/agent/connect"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

// before returns a world with a guard before a server.
func before(t *testing.T, up gateway.Upstream, config mcpguard.Config) *world {
	w := &world{Authority: mandattest.New(t)}
	w.config = connect.Config{URL: guard(t, w.Authority, "srv", up, config), Logger: quiet}
	w.config.Agent = w.Lead("lead", "tools: {srv/*: {}}")
	return w
}

func say(ctx context.Context, session *mcp.ClientSession) string {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "say it", Arguments: map[string]string{"text": "hello"}})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func TestAServerWithoutAStreamKeepsItsSession(t *testing.T) {
	t.Parallel()
	for _, quirk := range []string{getIs404, getIsPage} {
		q := newQuirky(quirk)
		w := before(t, overHTTP(t, q), mcpguard.Config{})
		session := mcpwire.NewSession(mcpwire.Endpoint{URL: w.config.URL, Transport: w.config.Agent.Client().Transport}, mcpwire.Hello())
		reply, err := session.Send(t.Context(), mcpwire.Request{Verb: http.MethodGet, Header: http.Header{}})
		must(t, err)
		if reply.Status != http.StatusMethodNotAllowed || q.count(mcpwire.Initialize) != 1 || q.count(http.MethodGet) != 1 {
			t.Errorf("%s: status %d, after %v", quirk, reply.Status, q.counts)
		}
	}
}

type answering = func(http.ResponseWriter, *mcpwire.Message)

// refusing answers with a status, and text as it is or in an error that may have the request's id.
func refusing(status int, form, text string) answering {
	return func(w http.ResponseWriter, m *mcpwire.Message) {
		w.WriteHeader(status)
		switch {
		case form == "text":
			fmt.Fprint(w, text)
		case form == "id" && m != nil:
			fmt.Fprint(w, failure(m.ID, -32000, text))
		default:
			fmt.Fprint(w, failure(nil, -32000, text))
		}
	}
}

func TestARestartedServerGetsANewSession(t *testing.T) {
	t.Parallel()
	q, log := newQuirky(""), new(logBuffer)
	host := before(t, overHTTP(t, q), mcpguard.Config{Log: log.logger()}).host(t, nil)
	calls := 0
	for _, status := range []int{http.StatusBadRequest, http.StatusNotFound} {
		for _, form := range []string{"text", "error", "id"} {
			say(t.Context(), host) // so that the call itself, and not the list, meets the restart
			q.change(func() { q.sessions, q.forgotten = map[string]bool{}, refusing(status, form, "no") })
			calls += 2
			if got := say(t.Context(), host); got != "hello" || q.count(mcpwire.CallTool) != calls {
				t.Errorf("%d as %s: %q, and %d of %d calls ran", status, form, got, q.count(mcpwire.CallTool), calls)
			}
		}
	}
	if log.count("lost a session") != 1 {
		t.Errorf("the log has %s", &log.text)
	}
}

func TestACallThatRanIsNotRepeated(t *testing.T) {
	t.Parallel()
	q := newQuirky("")
	w := before(t, overHTTP(t, q), mcpguard.Config{})
	q.forgotten = refusing(http.StatusBadRequest, "id", "no valid session")
	for name, ran := range map[string]answering{
		"400 as text":     refusing(http.StatusBadRequest, "text", "the browser's session is gone"),
		"400 as an error": refusing(http.StatusBadRequest, "error", "no valid session"),
		"404 as text":     refusing(http.StatusNotFound, "text", "not found"),
		"400 for a ping too": func(w http.ResponseWriter, m *mcpwire.Message) {
			q.quirk = refusesPings
			refusing(http.StatusBadRequest, "text", "Bad Request\n")(w, m)
		},
		"404 for the call": refusing(http.StatusNotFound, "id", "session not found"),
		"400, and the session ends": func(w http.ResponseWriter, m *mcpwire.Message) {
			clear(q.sessions)
			refusing(http.StatusBadRequest, "id", "logged out of the session")(w, m)
		},
	} {
		q.change(func() { q.ran, q.counts = ran, map[string]int{} })
		host := w.host(t, nil)
		if got := say(t.Context(), host); got == "hello" || q.count(mcpwire.CallTool) != 1 {
			t.Errorf("%s: %q, and it ran %d times", name, got, q.count(mcpwire.CallTool))
		}
		if q.change(func() { q.ran, q.quirk = nil, "" }); say(t.Context(), host) != "hello" {
			t.Errorf("%s: the next call failed", name)
		}
	}
}

func TestAnEarlyQuestionWaitsForItsClient(t *testing.T) {
	t.Parallel()
	w := before(t, overStdio(t, asksForRoots), mcpguard.Config{})
	if got := say(t.Context(), w.host(t, nil)); !strings.Contains(got, `"roots":[]`) {
		t.Errorf("the server was told %s", got)
	}
}

func TestReplicasInTurnAreLogged(t *testing.T) {
	t.Parallel()
	w, up, log := &world{Authority: mandattest.New(t)}, overHTTP(t, newQuirky("")), new(logBuffer)
	var replicas [2]atomic.Pointer[mcpguard.Guard]
	var turn, inTurn atomic.Int32
	var start func(int)
	w.config.URL = w.Tool("srv", func(v *verify.Verifier) http.Handler {
		start = func(i int) {
			guard, err := mcpguard.New(mcpguard.Config{Verifier: v, Server: mcpwire.Endpoint{URL: up.MCP, Transport: up.Transport}, Log: log.logger()})
			must(t, err)
			t.Cleanup(guard.Close)
			replicas[i].Store(guard)
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			replicas[turn.Add(inTurn.Load())%2].Load().ServeHTTP(w, r)
		})
	})
	start(0)
	start(1)
	hostLog := new(logBuffer)
	w.config.Agent, w.config.Logger = w.Lead("lead", "tools: {srv/*: {}}"), hostLog.logger()
	host := w.host(t, nil)
	say(t.Context(), host)
	if start(0); say(t.Context(), host) != "hello" || log.count("replica") != 0 || hostLog.count("lost the session") != 1 {
		t.Errorf("after a restart, the logs have %s%s", &log.text, &hostLog.text)
	}
	inTurn.Store(1)
	for range 10 {
		say(t.Context(), host)
	}
	if n := log.count("another gateway replica"); n < 1 || n > len(replicas) {
		t.Errorf("the log has %s", &log.text)
	}
}

func TestConnectWaitsForItsGateway(t *testing.T) {
	t.Parallel()
	w, up, addr := &world{Authority: mandattest.New(t)}, overHTTP(t, newQuirky("")), testenv.FreeAddr(t)
	v, err := verify.New(t.Context(), verify.Config{Credential: w.AddVerifier("srv", "http://"+addr)})
	must(t, err)
	t.Cleanup(func() { _ = v.Close() })
	guard, err := mcpguard.New(mcpguard.Config{Verifier: v, Server: mcpwire.Endpoint{URL: up.MCP, Transport: up.Transport}, Log: quiet})
	must(t, err)
	t.Cleanup(guard.Close)

	// It listens only once it has been missed, and is unavailable at first.
	var requests atomic.Int32
	late := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		guard.ServeHTTP(w, r)
	}))
	t.Cleanup(late.Close)
	listen := sync.OnceFunc(func() {
		_ = late.Listener.Close()
		late.Listener, err = net.Listen("tcp", addr)
		must(t, err)
		late.Start()
	})
	transport := &http.Transport{DialContext: func(ctx context.Context, network, to string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, to)
		if err != nil {
			listen()
		}
		return conn, err
	}}
	agent, err := sdk.Parse(w.Lead("lead", "tools: {srv/*: {}}").Credential(), sdk.WithTransport(transport))
	must(t, err)
	w.config = connect.Config{URL: "http://" + addr, Agent: agent, Logger: quiet}
	if got := say(t.Context(), w.host(t, nil)); got != "hello" {
		t.Error(got)
	}
}

func TestOtherTransportsAreNamed(t *testing.T) {
	t.Parallel()
	old := mcp.NewServer(&mcp.Implementation{Name: "old"}, nil)
	for want, handler := range map[string]http.Handler{
		"HTTP+SSE transport of 2024 is not supported": mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return old }, nil),
		"WebSocket is not supported":                  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUpgradeRequired) }),
	} {
		up := overHTTP(t, handler)
		if _, got := drafted(t.Context(), up); !strings.Contains(got, want) {
			t.Errorf("the draft: %s", got)
		}
		w := before(t, up, mcpguard.Config{})
		proxy, err := connect.New(w.config)
		must(t, err)
		var out bytes.Buffer
		must(t, proxy.ServeStdio(t.Context(), bytes.NewReader(mcpwire.NewRequest(mcpwire.Initialize, mcpwire.Hello()).Bytes()), &out))
		if !strings.Contains(out.String(), want) {
			t.Errorf("a host: %s", &out)
		}
		for _, url := range []string{w.config.URL, listening(t, w.config.URL, w.config.Agent)} {
			req, err := http.NewRequest(http.MethodGet, url+"/sse", http.NoBody)
			must(t, err)
			if strings.HasPrefix(want, "WebSocket") {
				req.URL.Path, req.Header = "/mcp", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
			}
			resp, err := http.DefaultClient.Do(req)
			must(t, err)
			text, _ := io.ReadAll(resp.Body)
			if _ = resp.Body.Close(); !bytes.Contains(text, []byte(want)) {
				t.Errorf("a client at %s: %s", req.URL, text)
			}
		}
	}
}
