package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestOpenIDClientAndJose(t *testing.T) {
	t.Parallel()
	a := mandattest.New(t)
	var verifier string
	tool := a.Tool("files", func(v *verify.Verifier) http.Handler {
		return v.RequireTier(grant.Read, "files:read")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, _ := verify.FromContext(r.Context())
			_, _ = io.WriteString(w, caller.Name)
		}))
	}, func(c *verify.Config) { verifier = c.Credential })
	lead := a.AddLead("lead", "{audience: [files], scope: [files:read, files:list, files:write]}")

	node := testenv.Start(t, testenv.Node(t, "openid-client.js", lead, verifier, tool))
	if err := node.Wait(); err != nil || !strings.Contains(node.Stdout(), "done") {
		t.Fatalf("the script did not reach its end: %v", err)
	}
}
