// Package mcpsdk tests sdk/mandatmcp, connect and the gateway's pool of
// processes against the official MCP Go SDK.
package mcpsdk

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/agent/connect"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandatmcp"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

type world struct {
	*mandattest.Authority
	config    connect.Config
	server    *mcp.Server
	running   chan struct{}
	cancelled chan struct{}
}

// newWorld guards a server whose tools answer with their caller's name.
func newWorld(t *testing.T, stateless bool) *world {
	t.Parallel()
	w := &world{Authority: mandattest.New(t), running: make(chan struct{}), cancelled: make(chan struct{})}
	w.server = mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	schema := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
	for _, name := range []string{"who", "pay", "ask", "hang"} {
		w.server.AddTool(&mcp.Tool{Name: name, InputSchema: schema}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			caller, _ := mandatmcp.Caller(req.Extra.Header)
			text := caller.Name
			switch name {
			case "ask":
				answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: caller.Name})
				if err != nil {
					return nil, err
				}
				text += " " + answer.Action
			case "hang":
				close(w.running)
				<-ctx.Done()
				close(w.cancelled)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	var guarded *mandatmcp.Handler
	w.config.URL = w.Tool("srv", func(v *verify.Verifier) http.Handler {
		options := &mcp.StreamableHTTPOptions{Stateless: stateless, PropagateRequestCancellation: true}
		var err error
		guarded, err = mandatmcp.Guard(v, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return w.server }, options), mandatmcp.Options{})
		must(t, err)
		return guarded
	})
	t.Cleanup(guarded.Close)
	w.config.Agent = delegate(t, w.Lead("lead", "tools: {srv/*: {}, srv/pay: {approvals: 1}}"), "main")
	w.config.Logger = slog.New(slog.DiscardHandler)
	return w
}

func delegate(t *testing.T, parent *sdk.Agent, name string) *sdk.Agent {
	child, err := parent.Delegate(t.Context(), sdk.Request{Name: name})
	must(t, err)
	return child
}

// host connects the official client over stdio.
func (w *world) host(t *testing.T, options *mcp.ClientOptions) *mcp.ClientSession {
	proxy, err := connect.New(w.config)
	must(t, err)
	in, toProxy := io.Pipe()
	fromProxy, out := io.Pipe()
	served := make(chan error)
	go func() { served <- proxy.ServeStdio(t.Context(), in, out) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, options).Connect(t.Context(), &mcp.IOTransport{Reader: fromProxy, Writer: toProxy}, nil)
	must(t, err)
	t.Cleanup(func() {
		_ = session.Close()
		must(t, <-served)
	})
	return session
}

func use(ctx context.Context, session *mcp.ClientSession, tool, toolUseID string) string {
	params := &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"region": "eu"}, Meta: mcp.Meta{"claudecode/toolUseId": toolUseID}}
	result, err := session.CallTool(ctx, params)
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func inBothRevisions(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("sessions", func(t *testing.T) { test(t, newWorld(t, false)) })
	t.Run("stateless", func(t *testing.T) { test(t, newWorld(t, true)) })
}

func TestEachCallIsSignedByItsAgent(t *testing.T) {
	inBothRevisions(t, func(t *testing.T, w *world) {
		sub := delegate(t, w.config.Agent, "sub")
		w.config.Pick = func(_ context.Context, id string) (*sdk.Agent, error) {
			if id == "unknown" {
				return nil, errors.New("no hook saw this call")
			}
			return map[string]*sdk.Agent{"toolu_2": sub}[id], nil
		}
		session := w.host(t, nil)
		_, err := session.ListTools(t.Context(), nil) // tells which arguments go in headers
		must(t, err)
		for id, want := range map[string]string{"": "main", "toolu_1": "main", "toolu_2": "sub", "unknown": "Denied by Mandat"} {
			if got := use(t.Context(), session, "who", id); !strings.HasPrefix(got, want) {
				t.Errorf("call %q: %s", id, got)
			}
		}
		w.Revoke("sub")
		for range 2 { // refused first by the gateway, then by the authority
			if got := use(t.Context(), session, "who", "toolu_2"); !strings.HasPrefix(got, "Denied by Mandat (revoked)") {
				t.Errorf("after the stop: %s", got)
			}
		}
		if got := use(t.Context(), session, "who", "toolu_1"); got != "main" {
			t.Errorf("the parent: %s", got)
		}
	})
}

func TestAnswersReturnToTheSessionThatAsked(t *testing.T) {
	w := newWorld(t, false)
	sub := delegate(t, w.config.Agent, "sub")
	w.config.Pick = func(_ context.Context, id string) (*sdk.Agent, error) {
		return map[string]*sdk.Agent{"sub": sub}[id], nil
	}
	both := make(chan struct{})
	session := w.host(t, &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if req.Params.Message == "main" {
			both <- struct{}{}
			return &mcp.ElicitResult{Action: "decline"}, nil
		}
		<-both
		return &mcp.ElicitResult{Action: "cancel"}, nil
	}})
	other := make(chan string)
	go func() { other <- use(t.Context(), session, "ask", "sub") }()
	if got := use(t.Context(), session, "ask", "") + ", " + <-other; got != "main decline, sub cancel" {
		t.Error(got)
	}
}

func TestCancellationAndListChangesPassThrough(t *testing.T) {
	inBothRevisions(t, func(t *testing.T, w *world) {
		changes := make(chan struct{}, 1000)
		session := w.host(t, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} }})
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-w.running; cancel() }()
		use(ctx, session, "hang", "")
		<-w.cancelled
		testenv.Eventually(t, "word of a changed list", func() bool {
			w.server.AddTool(&mcp.Tool{Name: "new", InputSchema: map[string]any{"type": "object"}}, nil)
			return len(changes) > 0
		})
	})
}

func TestWaitRepeatsAnApprovedCall(t *testing.T) {
	w := newWorld(t, false)
	if got := use(t.Context(), w.host(t, nil), "pay", ""); !strings.Contains(got, " "+w.URL+"/console/approvals/apr_") || !strings.Contains(got, "mandat approvals approve apr_") {
		t.Fatalf("without waiting: %s", got)
	}
	own, err := credential.Load(w.Operator)
	must(t, err)
	operator, err := client.New(own.Issuer, own.Key, client.Options{})
	must(t, err)
	waiting := make(logged)
	w.config.Wait, w.config.Logger = time.Minute, slog.New(slog.NewTextHandler(waiting, nil))
	session := w.host(t, nil)
	for _, c := range []struct {
		approve bool
		want    string
	}{{true, "main"}, {false, "Denied by Mandat (policy)"}} {
		answer := make(chan string)
		go func() { answer <- use(t.Context(), session, "pay", "") }()
		_, id, _ := strings.Cut(<-waiting, "approval=")
		_, err := client.Call(t.Context(), operator, api.Answer, api.ApprovalAnswer{ID: strings.TrimSpace(id), Approve: c.approve})
		if must(t, err); !strings.HasPrefix(<-answer, c.want) {
			t.Errorf("with approve %v, the answer is not %q", c.approve, c.want)
		}
	}
}

type logged chan string

func (l logged) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestPipedInputIsAnsweredToItsEnd(t *testing.T) {
	w := newWorld(t, false)
	proxy, err := connect.New(w.config)
	must(t, err)
	var out bytes.Buffer
	must(t, proxy.ServeStdio(t.Context(), strings.NewReader("\uFEFFnonsense\r\n\r\n[]\r\n"+
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"who"}}`), &out))
	lines := strings.Split(out.String(), "\n")
	if len(lines) != 4 || !strings.Contains(lines[0], "-32700") || !strings.Contains(lines[1], "-32600") || !strings.Contains(lines[2], `"main"`) {
		t.Errorf("got %q", lines)
	}
}

func TestHTTPIsForLocalProgramsOnly(t *testing.T) {
	w := newWorld(t, false)
	for _, addr := range []string{"0.0.0.0:0", "[::]:0", "host.example:80"} {
		if _, err := connect.Listen(t.Context(), addr); err == nil || !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%s: %v", addr, err)
		}
	}
	proxy, err := connect.New(w.config)
	must(t, err)
	listener, err := connect.Listen(t.Context(), ":0")
	must(t, err)
	served := make(chan error)
	go func() { served <- proxy.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(t, <-served) })
	url := "http://" + listener.Addr().String()
	status := func(name, value string) int {
		req, err := http.NewRequest(http.MethodPost, url+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		must(t, err)
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	for header, want := range map[[2]string]int{
		{"Origin", url}: 200, {"Origin", "https://page.example"}: 403, {"Origin", "http://127.0.0.1:1"}: 403, {"Origin", "null"}: 403,
		{"Host", "page.example"}: 403, {"Sec-Fetch-Site", "cross-site"}: 403, {"Mcp-Session-Id", "x"}: 404,
	} {
		if got := status(header[0], header[1]); got != want {
			t.Errorf("%v: status %d", header, got)
		}
	}
	if w.Revoke("main"); status("Origin", url) != 200 {
		t.Error("a stop must come in-band, or the host starts a login")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
