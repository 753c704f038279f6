package mcpsdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandatmcp"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestOfficialServerAndClient(t *testing.T) {
	for revision, stateless := range map[string]bool{"2025-11-25": false, "2026-07-28": true} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			a := mandattest.New(t)
			running, stopped := make(chan struct{}), make(chan error, 1)
			server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
			for _, name := range []string{"who", "wait", "wipe"} {
				mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
					caller, ok := mandatmcp.Caller(req.Extra.Header)
					if !ok {
						return nil, nil, errors.New("no caller")
					}
					if name == "wait" {
						close(running)
						<-caller.Watch(ctx).Done()
						stopped <- verify.Stopped(caller.Watch(context.Background()))
					}
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: caller.Name + " " + caller.Decision}}}, nil, nil
				})
			}
			var guarded *mandatmcp.Handler
			url := a.Tool("notes", func(v *verify.Verifier) http.Handler {
				inner := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
				var err error
				guarded, err = mandatmcp.Guard(v, inner, mandatmcp.Options{Tools: map[string]mandatmcp.Tool{"who": {Tier: grant.Read}, "wait": {Tier: grant.Read}}})
				must(t, err)
				return guarded
			})
			defer guarded.Close()
			reader, err := a.Lead("lead", "tools: {notes/*: {}}").Delegate(t.Context(), sdk.Request{Name: "reader", Tier: grant.Read})
			must(t, err)
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).
				Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: reader.Client(), DisableStandaloneSSE: true}, nil)
			must(t, err)
			defer session.Close()
			if got := session.InitializeResult().ProtocolVersion; got != revision {
				t.Fatalf("the revision is %s", got)
			}
			use := func(tool string) string {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
				if err != nil {
					return err.Error()
				}
				return fmt.Sprint(result.IsError, " ", result.Content[0].(*mcp.TextContent).Text)
			}

			if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 2 {
				t.Errorf("the list: %+v, %v", list, err)
			}
			if first, second := use("who"), use("who"); !strings.HasPrefix(first, "false reader ") || first == second {
				t.Errorf("two calls ran as %q and %q", first, second)
			}
			if got := use("wipe"); !strings.HasPrefix(got, "true Denied by Mandat (tier)") {
				t.Errorf("wipe: %s", got)
			}
			answer := make(chan string)
			go func() { answer <- use("wait") }()
			<-running
			a.Revoke("reader")
			if got, cause := <-answer, <-stopped; !strings.Contains(got, "(revoked)") || cause == nil {
				t.Errorf("after the stop, the client got %q and the tool %v", got, cause)
			}
		})
	}
}

// The official server lets a tool run on when its session ends.
func TestAStopReachesAToolWhoseClientHungUp(t *testing.T) {
	t.Parallel()
	a := mandattest.New(t)
	started := make(chan context.Context, 1)
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "wait"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		started <- ctx
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return nil, nil, ctx.Err()
	})
	hungUp := make(chan struct{}, 3)
	url := a.Tool("notes", func(v *verify.Verifier) http.Handler {
		guarded, err := mandatmcp.Guard(v, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil), mandatmcp.Options{})
		must(t, err)
		t.Cleanup(guarded.Close)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			guarded.ServeHTTP(w, r)
			hungUp <- struct{}{}
		})
	})
	ctx, hangUp := context.WithCancel(t.Context())
	gateway := mcpwire.Endpoint{URL: url, Transport: a.Lead("lead", "tools: {notes/*: {}}").Client().Transport}
	call := mcpwire.NewRequest(mcpwire.CallTool, mcpwire.Object{"name": mcpwire.JSON("wait")})
	go mcpwire.Tell(ctx, mcpwire.NewSession(gateway, mcpwire.Hello()), mcpwire.Request{Header: http.Header{}}.WithMessage(call))
	tool := <-started
	hangUp()
	testenv.Eventually(t, "the end of the handshake and the call", func() bool { return len(hungUp) == cap(hungUp) })
	a.Revoke("lead")
	testenv.Eventually(t, "the tool's cancellation", func() bool { return tool.Err() != nil })
}

func TestCallerNeedsALiveRequest(t *testing.T) {
	if _, ok := mandatmcp.Caller(http.Header{"Mandat-Caller": {"guess"}}); ok {
		t.Error("a made-up header named a caller")
	}
}
