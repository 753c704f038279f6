// Package compat tests the promises of docs/compatibility.md against the released program.
package compat

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

const ceiling = `
tools:
  api/GET: {args: {path: {path_under: [/docs]}}}
  api/POST: {approvals: 1}
  host/Read: {args: {file_path: {path_under: [/srv]}}}
`

// A site is an authority, a gateway and a lead. It is worked through commands
// alone, so that no code of today's stands in for the released program's.
type site struct {
	*e2etest.Authority
	t       *testing.T
	dir     string
	api     string
	gateway *e2etest.Gateway
}

func newSite(t *testing.T, a *e2etest.Authority) *site {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("reached by " + r.Header.Get("Mandat-Agent")))
	}))
	t.Cleanup(upstream.Close)
	s := &site{Authority: a, t: t, dir: t.TempDir(), api: upstream.URL, gateway: a.Gateway("api", "--http", upstream.URL)}
	s.Run("agent", "add", "lead", "--owner", "the tests", "--grant", file(t, ceiling), "--out", s.credential("lead"))
	return s
}

func (s *site) credential(name string) string { return filepath.Join(s.dir, name+".json") }

func (s *site) delegate(parent, child, grant string) {
	s.t.Helper()
	s.Run("delegate", "--as", s.credential(parent), "--name", child, "--grant", file(s.t, grant), "--out", s.credential(child))
}

// exits runs a command, and returns all its output.
func (s *site) exits(code int, input string, args ...string) string {
	s.t.Helper()
	cmd := s.Commands.Command(s.t, args...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("%s: %v, want %d:\n%s", cmd, cmd.ProcessState, code, out)
	}
	return string(out)
}

func (s *site) admitted(agent, path string, flags ...string) {
	s.t.Helper()
	wantText(s.t, s.exits(0, "", append(flags, "call", "--as", s.credential(agent), s.gateway.URL+path)...), "reached by did:key:")
}

func (s *site) refused(reason, agent, path string, flags ...string) string {
	s.t.Helper()
	out := s.exits(3, "", append(flags, "call", "--json", "--as", s.credential(agent), s.gateway.URL+path)...)
	wantText(s.t, out, "("+reason+")")
	return out
}

// stubborn calls with the agent's present token, whatever the authority would say now.
func (s *site) stubborn(agent string) func(path string) string {
	s.t.Helper()
	loaded, err := sdk.Load(s.credential(agent))
	must(s.t, err)
	get := e2etest.Stubborn(s.t, loaded)
	return func(path string) string { return get(s.gateway.URL + path) }
}

// askToPay has a payment refused, and returns the request for its approval.
func (s *site) askToPay(agent, body string) string {
	s.t.Helper()
	return regexp.MustCompile(`apr_\w+`).FindString(s.refused("approval_required", agent, "/pay", "--body="+body))
}

// verifiedExport exports the record, and has both programs check it.
func (s *site) verifiedExport(flags ...string) string {
	s.t.Helper()
	export := file(s.t, s.Run("audit", "export"))
	for _, p := range []e2etest.Program{e2etest.Released(s.t), e2etest.Today(s.t)} {
		must(s.t, testenv.Start(s.t, p.Command(s.t, append(flags, "audit", "verify", export)...)).Wait())
	}
	return export
}

func postgres(t *testing.T) []string {
	return []string{"--postgres", testenv.Database(t), "--secret-file", file(t, rand.Text()+rand.Text())}
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("%q is not in:\n%s", want, got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
