package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
)

func TestAnMCPGatewaysJournalExplainsItsDenials(t *testing.T) {
	t.Parallel()
	command, folder := filesystemServer(t)
	a, calls := e2etest.Serve(t), filepath.Join(t.TempDir(), "calls.jsonl")
	gateway := a.Gateway("files", append([]string{"--journal", calls, "--durability", "shipped"}, command...)...)
	lead := a.AddLead("lead", fmt.Sprintf(`{tier: read, tools: {files/read_text_file: {args: {path: {path_under: [%q]}}}}}`, filepath.Join(folder, "app")))
	read := func(name string) {
		message := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_text_file","arguments":{"path":%q}}}`, filepath.Join(folder, name))
		_ = e2etest.Command(t, "call", "--as", lead, gateway.URL+"/mcp", "-d", message).Run() // the journal has the verdict
	}
	says := func(got string, wants ...string) {
		t.Helper()
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%q is not in:\n%s", want, got)
			}
		}
	}

	// This is denied before the server is asked for the tool's tier.
	read("secret.txt")
	says(a.Run("why", "--calls", calls), "secret.txt", "path_under", "smallest change")
	says(a.Run("audit", "list", "--verdict", "denied"), "(by its grant: argument path: path_under)")
	read("app/link.txt")
	read("app/note.txt")
	says(a.Run("why", "--calls", calls), "link.txt", "where a path leads")
}
