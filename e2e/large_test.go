package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/sdk"
)

// exits runs a command with some input, and returns all its output.
func exits(t *testing.T, code int, input string, args ...string) string {
	t.Helper()
	cmd := e2etest.Command(t, args...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s: %v, want %d:\n%.2000s", cmd, cmd.ProcessState, code, out)
	}
	return string(out)
}

func toolCall(tool, repo string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"owner":"acme-corporation","repo":%q}}}`, tool, repo)
}

func TestAThousandToolsWorkBehindNginx(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(*testing.T) []string{
		"SQLite": func(*testing.T) []string { return nil },
		"Postgres": func(t *testing.T) []string {
			return []string{"--postgres", testenv.Database(t), "--secret-file", writeSecret(t)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testAThousandTools(t, database(t))
		})
	}
}

func testAThousandTools(t *testing.T, database []string) {
	a, dir := e2etest.ServeBehindNginx(t, database...), t.TempDir()
	upstream, _ := echoServer(t, "tool_0", "tool_996", "unlisted")
	mcp := a.GatewayBehindNginx("github", "--mcp", upstream).URL + "/mcp"
	api := a.GatewayBehindNginx("api", "--http", idleUpstream(t)).URL
	tools := `"tools":{` + testenv.LimitedTools("github", 997) + `,"api/GET":{"args":{"path":{"path_under":["/docs"]}}},"api/POST":{},` +
		`"host/Read":{"args":{"file_path":{"path_under":["/srv"]}}}}`
	lead := a.AddLead("lead", "{"+tools+"}")
	delegate := func(parent, name string, flags ...string) string {
		path := filepath.Join(dir, name+".json")
		a.Run(append([]string{"delegate", "--as", parent, "--name", name, "--out", path}, flags...)...)
		return path
	}
	heir := delegate(lead, "heir")
	frugal := delegate(heir, "frugal", "--grant", tempFile(t, "{"+tools+`,"budget":{"calls":5}}`)) // supervised
	one := delegate(heir, "one", "--tool", "github/tool_996")

	a.Kill()
	a.Start()
	for _, agent := range []string{lead, heir, frugal, one} {
		exits(t, 0, "", "call", "--as", agent, mcp, "-d", toolCall("tool_996", "payments-service"))
		wantText(t, exits(t, 3, "", "call", "--as", agent, mcp, "-d", toolCall("tool_996", "secrets")), "repo")
	}
	for _, agent := range []string{lead, frugal} {
		exits(t, 0, "", "call", "--as", agent, api+"/docs/a")
		exits(t, 3, "", "call", "--as", agent, api+"/private")
		for path, code := range map[string]int{"/srv/a": 0, "/etc/a": 2} {
			event := fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/srv","tool_name":"Read","tool_input":{"file_path":%q}}`, path)
			exits(t, code, event, "hook", "claude-code", "--as", agent)
		}
	}
	listed := throughConnect(t, heir, mcp, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	if wantText(t, listed, "tool_0", "tool_996"); strings.Contains(listed, "unlisted") {
		t.Errorf("the list has a tool that the grant lacks: %s", listed)
	}
	agent := sure(sdk.Load(frugal))
	wantText(t, a.Run("inspect", frugal), "github/tool_996")
	wantText(t, a.Run("inspect", "frugal"), "github/tool_996")
	wantText(t, a.Run("inspect", sure(agent.Token(t.Context()))), "only its grant's hash")
	plan := sure(agent.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "api/POST"}}))
	wantText(t, a.Run("approvals", "list", "--json"), plan)

	// A ceiling with one tool changed stops the roots that exceed it.
	did := regexp.MustCompile(`did:key:\w+`).FindString(a.Run("inspect", lead))
	narrower := tempFile(t, "{"+strings.Replace(tools, "/docs", "/docs/public", 1)+"}")
	wantText(t, a.Run("apply", "-f", tempFile(t, fmt.Sprintf("leads: {lead: {did: %q, grant_file: %q}}", did, narrower))), "stopped")
	wantCall(t, "frugal", agent, api+"/docs/a", "revoked")

	a.Run("audit", "verify", tempFile(t, a.Run("audit", "export")))
	backup := filepath.Join(dir, "backup")
	a.Run(append([]string{"backup", backup, "--data", a.Dir}, database[:len(database)/2]...)...) // it needs no secret
	if database == nil {
		a.Run("restore", backup, "--data", t.TempDir(), "--secret-file", filepath.Join(a.Dir, "secret"))
	}
}

// throughConnect returns the answer that "mandat connect" gives to a request.
func throughConnect(t *testing.T, credential, url, request string) string {
	t.Helper()
	cmd := e2etest.Command(t, "connect", "--as", credential, url)
	input := sure(cmd.StdinPipe())
	p := testenv.Start(t, cmd)
	sure(io.WriteString(input, request+"\n"))
	testenv.Eventually(t, "connect's answer", func() bool { return strings.HasSuffix(p.Stdout(), "\n") || p.Exited() })
	return p.Stdout()
}

// The limit on a token is where it is because this passes, and a longer line does not.
func TestTheLongestInlineTokenPassesNginx(t *testing.T) {
	t.Parallel()
	a := e2etest.ServeBehindNginx(t)
	api := a.GatewayBehindNginx("api", "--http", idleUpstream(t)).URL
	lead := a.Lead("lead", `{"tools":{"api/GET":{},`+testenv.LimitedTools("api", 22)+`}}`)
	var longest *sdk.Agent
	for intent := "i"; ; intent += strings.Repeat("i", 20) {
		root := sure(lead.Root(t.Context(), sdk.Request{Intent: intent}))
		if sure(token.PeekInsecure(sure(root.Token(t.Context())))).Details[0].GrantHash() != "" {
			break
		}
		longest = root
	}
	if size := len(sure(longest.Token(t.Context()))); size < 7950 {
		t.Fatalf("the longest inline token has only %d bytes", size)
	}
	for cookie, want := range map[int]int{4096: http.StatusOK, 8192: http.StatusBadRequest} {
		req := sure(http.NewRequest(http.MethodGet, api+"/a", http.NoBody))
		req.Header.Set("Cookie", "c="+strings.Repeat("c", cookie))
		resp := sure(longest.Client().Do(req))
		if must(t, resp.Body.Close()); resp.StatusCode != want {
			t.Errorf("with a cookie of %d bytes: %s", cookie, resp.Status)
		}
	}
}
