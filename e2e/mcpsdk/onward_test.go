package mcpsdk

import (
	"context"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/sdk/mandatmcp"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestAToolCallsOnwardUntilItHasAnswered(t *testing.T) {
	for revision, stateless := range map[string]bool{"2025-11-25": false, "2026-07-28": true} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			a := mandattest.New(t)
			a.Tool("pay", func(v *verify.Verifier) http.Handler {
				describe := func(r *http.Request) (verify.Call, error) { return verify.Call{Tool: r.URL.Path[1:]}, nil }
				return v.Guard(describe)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			})
			hops := make(chan *verify.Onward, 1)
			server := mcp.NewServer(&mcp.Implementation{Name: "desk"}, nil)
			mcp.AddTool(server, &mcp.Tool{Name: "report"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
				caller, _ := mandatmcp.Caller(req.Extra.Header)
				hop, err := caller.Onward(ctx)
				if err != nil {
					return nil, nil, err
				}
				hops <- hop
				pay, _ := hop.URL("pay")
				resp, err := hop.Client().Get(pay + "/balance")
				if err != nil {
					return nil, nil, err
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: resp.Status}}}, nil, resp.Body.Close()
			})
			var guarded *mandatmcp.Handler
			url := a.Tool("desk", func(v *verify.Verifier) http.Handler {
				inner := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
				var err error
				guarded, err = mandatmcp.Guard(v, inner, mandatmcp.Options{})
				must(t, err)
				return guarded
			})
			defer guarded.Close()
			lead := a.Lead("lead", "tools: {desk/report: {onward: pay/balance}, pay/balance: {}}")
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).
				Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: lead.Client(), DisableStandaloneSSE: true}, nil)
			must(t, err)
			defer session.Close()
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "report"})
			must(t, err)
			if got := result.Content[0].(*mcp.TextContent).Text; got != "200 OK" {
				t.Fatalf("the tool answered %q", got)
			}
			<-(<-hops).Done() // while the session goes on
		})
	}
}
