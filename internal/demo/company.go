package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk/mandatmcp"
	"github.com/mandat/mandat/verify"
)

var staff = []idp.Person{
	{Sub: "alice", Name: "Alice", Groups: []string{"staff", "operators"}},
	{Sub: "bob", Name: "Bob", Groups: []string{"staff"}},
}

const signInSettings = `version: 1
providers:
  - name: demo
    issuer: %s
    audience: mandat
    client_id: mandat
    leads: [assistants]
    permissions: [{group: staff, grant: {tools: [files/*, people/*]}}]
    operators: [{group: operators, roles: [admin]}]
sign_in: {lead: assistants, bearer: true}
`

const assistantsCeiling = `{"ttl": "8h", "tier": "write", "tools": {
	"files/read": {"args": {"path": {"path_under": ["/project"]}}},
	"files/write": {"args": {"path": {"path_under": ["/project/drafts"]}}, "approvals": 1, "approvers": ["subject"]},
	"people/whoami": {}
}}`

// startProvider runs a pretend identity provider for an authority, and returns that authority's settings file.
func (w *world) startProvider(authority string) (file string, err error) {
	file = filepath.Join(w.dir, "mandat.yaml")
	return file, w.serve(func(url string) (http.Handler, error) {
		provider := idp.New(idp.Config{Issuer: url, ClientID: "mandat", RedirectURI: authority + "/sign-in/callback", People: staff})
		return provider, os.WriteFile(file, fmt.Appendf(nil, signInSettings, url), 0o600)
	})
}

// openToPeople adds what a person can sign in to, and says in c where it is.
func (w *world) openToPeople(ctx context.Context, c *Console) error {
	err := w.startVerifier(ctx, "people", func(v *verify.Verifier) (http.Handler, error) {
		guarded, err := mandatmcp.Guard(v, http.HandlerFunc(serveWhoami), mandatmcp.Options{Logger: quiet})
		if err == nil {
			w.closers = append(w.closers, func() error { guarded.Close(); return nil })
		}
		return guarded, err
	})
	if err != nil {
		return err
	}
	c.Issuer, c.MCP, c.Tool = w.operator.Issuer, w.tools["people"]+"/mcp", w.tools["files"]+"/read"
	c.PersonURL = c.Issuer + "/sign-in"
	lead := api.Enrolment{Kind: api.Lead, Name: "assistants", SignIn: true, Grant: []byte(assistantsCeiling)}
	if _, err := client.Call(ctx, w.operator, api.Enrol, lead); err != nil {
		return err
	}
	return w.serve(func(url string) (http.Handler, error) {
		c.App = url
		return newApp(ctx, *c, w.tools["files"])
	})
}

// serveWhoami is an MCP server with one tool.
func serveWhoami(w http.ResponseWriter, r *http.Request) {
	body, err := mcpwire.ReadBody(r.Body, r.ContentLength)
	m, unread := mcpwire.Parse(body)
	switch {
	case r.Method != http.MethodPost || errors.Join(err, unread) != nil:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case !m.IsRequest():
		w.WriteHeader(http.StatusAccepted)
		return
	}
	var result string
	switch caller, known := mandatmcp.Caller(r.Header); {
	case m.Method == mcpwire.Initialize:
		result = `{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "people", "version": "1"}}`
	case m.Method == "tools/list":
		result = `{"tools": [{"name": "whoami", "description": "Says for whom this call acts.",
			"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}]}`
	case m.Method == "tools/call" && known:
		result = fmt.Sprintf(`{"content": [{"type": "text", "text": %s}]}`, mcpwire.JSON(caller.Name+" acts for "+caller.Subject))
	case m.Method == "ping":
		result = `{}`
	}
	answer := mcpwire.NewError(m.ID, mcpwire.CodeNoMethod, "no such method", nil)
	if members, err := mcpwire.ParseObject([]byte(result)); err == nil {
		answer = mcpwire.NewResult(m.ID, members)
	}
	_ = (&mcpwire.Reply{Status: http.StatusOK, Message: answer}).Write(w) // the client has gone
}
