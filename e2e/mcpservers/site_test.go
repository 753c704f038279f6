package mcpservers

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const (
	envSecret    = "tok-7d1c5be09a44f2e8"
	headerSecret = "key-31f0a6c2d98b47e5"
)

var testdata = filepath.Join(testenv.Root(), "e2e", "mcpservers", "testdata")

// A site is a user's machine, with a host's file and the folder that its servers work in.
type site struct {
	t                   *testing.T
	home, dir, hostFile string
	// authority is the address at which init will start one.
	authority string
	// pidFile has the process id of each start of the memory server.
	pidFile string
	calls   map[string][]call // by server
}

func newSite(t *testing.T) *site {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &site{t: t, home: home, dir: filepath.Join(home, "work"), hostFile: filepath.Join(home, "mcp.json"), pidFile: filepath.Join(home, "memory.pid")}
	s.authority = testenv.FreeAddr(t)
	calls := strings.ReplaceAll(s.read(filepath.Join(testdata, "calls.yaml")), "$DIR", s.dir)
	must(t, yamlfile.Decode([]byte(calls), &s.calls))
	s.writeHostFile()
	return s
}

type entry struct {
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func (s *site) writeHostFile() {
	node := testenv.Node(s.t, "").Path
	fromNPM := func(name string) string {
		return s.installed(filepath.Join(testdata, "node_modules", "@modelcontextprotocol", name, "dist", "index.js"))
	}
	fromPyPI := func(set, name string) string { return s.installed(testenv.Tool("mcp-servers/" + set + "/bin/" + name)) }
	const date = "2026-01-02T03:04:05 +0000" // so that a commit has the same id each time
	text, err := json.Marshal(map[string]any{"mcpServers": map[string]entry{
		"files":    {Command: node, Args: []string{fromNPM("server-filesystem"), filepath.Join(s.dir, "project")}},
		"thinking": {Command: node, Args: []string{fromNPM("server-sequential-thinking")}},
		"memory": {
			Command: "sh", Args: []string{"-c", `echo $$ >>"$0" && exec "$@"`, s.pidFile, node, fromNPM("server-memory")},
			Env: map[string]string{"MEMORY_FILE_PATH": filepath.Join(s.dir, "memory.jsonl")},
		},
		"everything":      {Command: node, Args: []string{fromNPM("server-everything")}, Env: map[string]string{"API_TOKEN": envSecret}},
		"everything-http": {URL: s.serveHTTP(node, fromNPM("server-everything")), Headers: map[string]string{"Authorization": "Bearer " + headerSecret}},
		"git":             {Command: fromPyPI("current", "mcp-server-git"), Env: map[string]string{"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}},
		"time":            {Command: fromPyPI("current", "mcp-server-time"), Args: []string{"--local-timezone", "UTC"}},
		"sqlite":          {Command: fromPyPI("older", "mcp-server-sqlite"), Args: []string{"--db-path", filepath.Join(s.dir, "pets.db")}},
	}}, jsontext.WithIndent("  "), json.Deterministic(true))
	must(s.t, errors.Join(err, os.WriteFile(s.hostFile, text, 0o600)))
}

func (s *site) installed(path string) string {
	_, err := os.Stat(path)
	testenv.Need(s.t, "the MCP servers of e2e/mcpservers", err)
	return path
}

// serveHTTP runs the everything server behind a front that asks for a secret, as a hosted server does.
// The server itself gets a Unix socket, since with a port it would listen on every address.
func (s *site) serveHTTP(node, script string) string {
	dir, err := os.MkdirTemp("", "mcp") //nolint:usetesting // a socket's path must be short
	must(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	cmd := exec.Command(node, script, "streamableHttp")
	cmd.Env = []string{"PORT=" + socket}
	server := testenv.Start(s.t, cmd)
	testenv.Eventually(s.t, "the HTTP server to listen", func() bool { return strings.Contains(server.Output(), "listening") })

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "everything"})
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+headerSecret {
			s.t.Errorf("%s %s came without the server's secret", r.Method, r.URL)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_ = http.NewResponseController(w).EnableFullDuplex() // or an early answer would close the body that the proxy still reads
		proxy.ServeHTTP(w, r)
	}))
	s.t.Cleanup(func() { server.Kill(); front.Close() })
	return front.URL + "/mcp"
}

// reset gives the servers what they had at first.
func (s *site) reset() {
	repo, project, large := filepath.Join(s.dir, "repo"), filepath.Join(s.dir, "project"), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // it never fails
	must(s.t, errors.Join(os.RemoveAll(s.dir), os.MkdirAll(repo, 0o700), os.MkdirAll(project, 0o700),
		os.WriteFile(filepath.Join(project, "note.txt"), []byte("first\nsecond\nthird"), 0o600),
		os.WriteFile(filepath.Join(project, "large.png"), large, 0o600),
		os.WriteFile(filepath.Join(repo, "a.txt"), []byte("a\n"), 0o600),
		os.WriteFile(filepath.Join(repo, "b.txt"), []byte("b\n"), 0o600)))
	_, err := exec.LookPath("git")
	testenv.Need(s.t, "git", err)
	for _, args := range []string{"init -q -b main", "config user.name Ada", "config user.email ada@example.com"} {
		must(s.t, exec.Command("git", append([]string{"-C", repo}, strings.Fields(args)...)...).Run())
	}
}

func (s *site) read(path string) string {
	text, err := os.ReadFile(path)
	must(s.t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
