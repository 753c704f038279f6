package compat

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

const migrations = "internal/server/store/migrations"

func TestWhatTheReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { t.Parallel(); upgrade(t) })
	t.Run("Postgres", func(t *testing.T) { t.Parallel(); upgrade(t, postgres(t)...) })
}

func upgrade(t *testing.T, database ...string) {
	a := e2etest.Released(t).Serve(t, append(database, "--lease", "3s")...)
	s := newSite(t, a)
	s.delegate("lead", "frugal", "budget: {calls: 2}")
	s.delegate("lead", "payer", "{}")
	s.delegate("lead", "stopped", "{}")
	s.delegate("stopped", "below", "{}")
	s.Run("agent", "add", "unsupervised", "--grant", file(t, "tools: {api/GET: {args: {path: {path_under: [/docs]}}}}"), "--out", s.credential("unsupervised"))
	s.delegate("unsupervised", "reader", "{}")
	s.admitted("frugal", "/docs/a")
	s.Run("approvals", "approve", s.askToPay("payer", `{"amount":1}`), "--always", "--limit", file(t, "tools: {api/POST: {args: {path: {}, body: {fields: {amount: {max: 2}}}}}}"))
	pending := s.askToPay("payer", `{"amount":9}`)
	s.Run("revoke", "stopped", "--reason", "before the upgrade")
	s.Run("key", "rotate")
	testenv.Eventually(t, "the gateway's decisions", func() bool { return s.decisions("api") == 3 })
	earlier, backup := s.verifiedExport(), filepath.Join(t.TempDir(), "backup")
	s.Run(append([]string{"backup", backup, "--data", a.Dir}, database[:len(database)/2]...)...)

	views := map[string]any{}
	for _, command := range []string{"tree", "agent list", "verifier list", "operator list", "key list", "approvals list --all", "inspect payer", "audit list"} {
		views[command] = s.json(command)
	}
	a.Kill()
	a.Server, a.Commands = e2etest.Today(t), e2etest.Today(t)
	a.Start()
	for command, before := range views {
		if lost := missing(before, s.json(command)); lost != "" {
			t.Errorf("%s --json%s", command, lost)
		}
	}

	wantText(t, s.Run("audit", "list", "--kind", "approval", "--subject", "lead", "--agent", "payer", "--verifier", "api"), "approved api/POST")
	wantText(t, s.Run("audit", "list", "--kind", "stop", "--subject", "lead"), "before the upgrade")

	// The released gateway is killed with a decision in its spool, and a new one takes its place.
	stubborn := s.stubborn("reader")
	testenv.Eventually(t, "the gateway's new lease", func() bool { return strings.Contains(stubborn("/private"), "argument") })
	a.Link.Silence()
	wantText(t, stubborn("/docs/spooled"), e2etest.Admitted)
	s.gateway.Kill()
	a.Link.Cut()
	a.Link.Heal()
	addr := strings.TrimPrefix(s.gateway.URL, "http://")
	a.Commands.Start(t, addr, "gateway", "--as", s.gateway.Credential, "--listen", addr, "--http", s.api)
	testenv.Eventually(t, "the spooled decision", func() bool { return s.decisions("api --agent reader --verdict allowed") == 1 })

	s.admitted("frugal", "/docs/a")
	s.refused("budget", "frugal", "/docs/a")
	s.refused("revoked", "below", "/docs/a")
	s.admitted("payer", "/pay", `--body={"amount":2}`)
	s.Run("approvals", "approve", pending)
	s.admitted("payer", "/pay", `--body={"amount":9}`)
	s.delegate("reader", "later", "{}")
	s.admitted("later", "/docs/a")
	s.verifiedExport("--earlier=" + earlier)

	secret := filepath.Join(a.Dir, "secret")
	if len(database) > 0 {
		secret = database[3]
	}
	s.Run("restore", backup, "--data", t.TempDir(), "--secret-file", secret)
}

func (s *site) json(command string) (value any) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.Run(append(strings.Fields(command), "--json")...)), &value))
	return value
}

// decisions counts those of a verifier, whose name further flags may follow.
func (s *site) decisions(verifier string) int {
	s.t.Helper()
	return strings.Count(s.Run(strings.Fields("audit list --json --limit 1000 --kind decision --verifier "+verifier)...), `"index"`)
}

// missing says what a program that read old would no longer find in now. Objects may gain members.
func missing(old, now any) string {
	switch old := old.(type) {
	case map[string]any:
		members, _ := now.(map[string]any)
		for name, value := range old {
			if lost := missing(value, members[name]); lost != "" {
				return "." + name + lost
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(old) {
			return fmt.Sprintf(" had %d items, and has %d", len(old), len(items))
		}
		for i, item := range old {
			if lost := missing(item, items[i]); lost != "" {
				return fmt.Sprintf("[%d]%s", i, lost)
			}
		}
	default:
		if old != now {
			return fmt.Sprintf(" was %v, and is %v", old, now)
		}
	}
	return ""
}

func TestReleasedMigrationsAndFixturesAreUntouched(t *testing.T) {
	source := e2etest.Released(t).Source()
	folders := map[string]string{"e2e/frozen/testdata": "e2e/frozen/testdata"}
	for _, released := range []string{"internal/store/migrations", migrations} { // they moved after the first release
		if _, err := os.Stat(filepath.Join(source, released)); err == nil {
			folders[released] = migrations
		}
	}
	if len(folders) == 1 {
		t.Fatal("the release's migrations were not found")
	}
	must(t, fs.WalkDir(os.DirFS(source), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "/testdata/frozen") { // beside a package's own tests
			folders[path] = path
		}
		return err
	}))
	for released, today := range folders {
		must(t, filepath.WalkDir(filepath.Join(source, released), func(path string, entry os.DirEntry, err error) error {
			now := filepath.Join(testenv.Root(), today, strings.TrimPrefix(path, filepath.Join(source, released)))
			if err == nil && !entry.IsDir() && !bytes.Equal(read(t, path), read(t, now)) {
				t.Errorf("%s differs from the released file", now)
			}
			return err
		}))
	}
}

// The column is renamed in the schema and in the queries alike, so only released data can show it.
func TestARenamedColumnIsCaught(t *testing.T) {
	t.Parallel()
	e2etest.Released(t)
	files, _ := filepath.Glob(filepath.Join(testenv.Root(), migrations, "..", "*.go"))
	renamed := testenv.BuildWith(t, "refresh_hash", "renewal_hash", append(files, filepath.Join(testenv.Root(), migrations, "0001_core.sql"))...)
	fresh := newSite(t, e2etest.Program(renamed).Serve(t))
	fresh.admitted("lead", "/docs/a")

	again := exec.Command(os.Args[0], "-test.run=^TestWhatTheReleaseStoredOpens$/SQLite")
	again.Env = append(os.Environ(), "MANDAT_TEST_BINARY="+renamed)
	out, err := again.CombinedOutput()
	if err == nil {
		t.Fatal("the upgrade passed")
	}
	wantText(t, string(out), "renewal_hash")
}
