package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

var requestID = regexp.MustCompile(`apr_\w+`)

// echoServer is an MCP server whose tools answer "ran" and their arguments.
func echoServer(t *testing.T, tools ...string) (url string, ran *atomic.Int64) {
	server, ran := mcp.NewServer(&mcp.Implementation{Name: "echo"}, nil), new(atomic.Int64)
	for _, name := range tools {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
			func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				ran.Add(1)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "ran " + string(req.Params.Arguments)}}}, nil
			})
	}
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(upstream.Close)
	return upstream.URL, ran
}

// mcpHost is the official Go client, behind "mandat connect". The function
// calls a tool, and returns the text of the answer or of the error.
func mcpHost(t *testing.T, flags ...string) func(tool string, args map[string]any) string {
	t.Helper()
	transport := &mcp.CommandTransport{Command: e2etest.Command(t, append([]string{"connect"}, flags...)...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return func(tool string, args map[string]any) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*mcp.TextContent).Text
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("want %q in:\n%s", part, got)
		}
	}
}

func TestPolicyVerdictsThroughTheMCPGateway(t *testing.T) {
	t.Parallel()
	upstream, ran := echoServer(t, "drop", "deploy", "query", "pay")
	a := e2etest.Serve(t, "--lease", "1m", "--policy", tempFile(t, `rules:
  - {name: never, when: 'tool == "srv/drop"', verdict: deny}
  - {name: later, when: 'tool == "srv/deploy"', verdict: defer}
  - {name: page, when: 'tool == "srv/query"', verdict: modify, set: {limit: "10"}}
  - {name: large, when: 'tool == "srv/pay" && args.amount > 100', verdict: ask}
  - {name: trial, when: 'tool == "srv/pay"', verdict: deny, observe: true}`))
	url, lead := a.Gateway("srv", "--mcp", upstream).URL+"/mcp", a.AddLead("lead", "tools: [srv/*]")
	use := mcpHost(t, url, "--as", lead, "--wait", "1m")

	wantText(t, use("drop", nil), "(policy)", `rule "never"`)
	wantText(t, use("deploy", nil), "(deferred)", `rule "later"`)
	wantText(t, use("query", map[string]any{"limit": 500, "table": "t"}), `ran {"limit":10,"table":"t"}`)
	wantText(t, use("pay", map[string]any{"amount": 100}), `ran {"amount":100}`)

	answer := make(chan string, 1)
	go func() { answer <- use("pay", map[string]any{"amount": 101}) }()
	var listed string
	testenv.Eventually(t, "a request", func() bool {
		listed = a.Run("approvals", "list")
		return requestID.MatchString(listed)
	})
	if wantText(t, listed, `{"amount":101}`, `rule "large"`); ran.Load() != 2 {
		t.Fatalf("%d calls ran before the approval", ran.Load())
	}
	a.Run("approvals", "approve", requestID.FindString(listed))
	wantText(t, <-answer, `ran {"amount":101}`)

	testenv.Eventually(t, "the observed rule in the record", func() bool {
		return regexp.MustCompile(`"observed":\s*\[\s*"trial:deny"`).MatchString(a.Run("audit", "list", "--json"))
	})

	a.Kill()
	if wantText(t, use("pay", map[string]any{"amount": 1}), "unavailable", "needs the authority's decision"); ran.Load() != 3 {
		t.Errorf("%d calls ran in all", ran.Load())
	}
}

func TestTheRuleOfTwoByAToolsFile(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	server, _ := echoServer(t, "browse", "read")
	api, mailed := countingUpstream(t)
	desk := a.Gateway("desk", "--mcp", server, "--tools",
		tempFile(t, "{version: 1, tools: {browse: {labels: [untrusted_input]}, read: {labels: [sensitive_data]}}}"))
	mail := a.Gateway("mail", "--http", api, "--tools", tempFile(t, "{version: 1, tools: {send: {route: POST /send, labels: [external_effect]}}}"))
	dir := t.TempDir()
	lead, team, reader, mailer := filepath.Join(dir, "lead"), filepath.Join(dir, "team"), filepath.Join(dir, "reader"), filepath.Join(dir, "mailer")
	a.Run("agent", "add", "lead", "--grant", tempFile(t, "tools: [desk/*, mail/send]"), "--rule-of-two", "--out", lead)
	for _, hop := range [][2]string{{lead, team}, {team, reader}, {team, mailer}} {
		a.Run("delegate", "--as", hop[0], "--name", filepath.Base(hop[1]), "--out", hop[1])
	}
	use := mcpHost(t, desk.URL+"/mcp", "--as", reader)
	send := []string{"call", "--as", mailer, mail.URL + "/send", "-d", "{}"}

	wantText(t, use("browse", nil), "ran")
	wantText(t, use("read", nil), "ran")
	refusal := refusedCommand(t, send...)
	if wantText(t, refusal, "Rule of Two"); mailed.Load() != 0 {
		t.Fatal("a sibling completed the three labels")
	}
	a.Run("approvals", "approve", requestID.FindString(refusal))
	if a.Run(send...); mailed.Load() != 1 {
		t.Error("the approved call did not arrive")
	}
}

func refusedCommand(t *testing.T, args ...string) (output string) {
	t.Helper()
	p := testenv.Start(t, e2etest.Command(t, args...))
	if err := p.Wait(); err == nil || err.Error() != "exit status 3" {
		t.Fatalf("%v:\n%s", err, p.Output())
	}
	return p.Output()
}

func TestAnApproverSeesABodyThatNoGrantCanJudge(t *testing.T) {
	t.Parallel()
	upstream, reached := countingUpstream(t)
	a := e2etest.Serve(t)
	url, lead := a.Gateway("pay", "--http", upstream, "--omit-proofs").URL, a.AddLead("lead", "tools: {pay/POST: {approvals: 1}}")
	call := func(contentType, body string) []string {
		return []string{"call", "--as", lead, url, "-H", "Content-Type: " + contentType, "-d", body}
	}
	id := requestID.FindString(refusedCommand(t, call("text/xml", "<to>alice</to>")...))
	wantText(t, a.Run("approvals", "approve", id), "text/xml", "<to>alice</to>")
	refusedCommand(t, call("text/xml", "<to>bob</to>")...)
	refusedCommand(t, call("text/csv", "<to>alice</to>")...)
	refusedCommand(t, call("image/png", strings.Repeat("x", 40_000))...)
	wantText(t, a.Run("approvals", "list"), "not shown: 40000 bytes")
	if a.Run(call("text/xml", "<to>alice</to>")...); reached.Load() != 1 {
		t.Errorf("%d calls arrived", reached.Load())
	}

	var export string
	testenv.Eventually(t, "the decisions in the record", func() bool {
		export = a.Run("audit", "export")
		return strings.Contains(export, `"verdict":"allowed"`)
	})
	for line := range strings.Lines(export) {
		if strings.Contains(line, `"decision":`) && strings.Contains(line, `"proof":`) {
			t.Errorf("despite --omit-proofs, the record has %s", line)
		}
	}
}
