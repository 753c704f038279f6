package guides

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
)

var (
	port       = regexp.MustCompile(`\b8\d{3}\b`)
	background = regexp.MustCompile(`.* &( \w+=\$!)?\n$`)
	ownSetting = regexp.MustCompile(`^(HOME=|MANDAT_|XDG_|CLAUDE_)`)
	freePort   = regexp.MustCompile(`\b\d{5}\b`)
)

func TestEachGuideWorksAsTyped(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(), "docs", "guides", "*.md"))
	if len(pages) == 0 {
		t.Fatal("found no guide")
	}
	servers := filepath.Join(testenv.Root(), "e2e", "mcpservers", "testdata", "node_modules")
	_, err := os.Stat(servers)
	testenv.Need(t, "the MCP servers of e2e/mcpservers", err)
	env, clone := append(readersEnv(t), readersPostgres(t)...), freshClone(t)
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			home, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			must(t, os.Symlink(servers, filepath.Join(home, "node_modules"))) // so that npx downloads nothing
			text, err := os.ReadFile(page)
			must(t, err)
			moved, authority := onFreePorts(t, string(text))
			follow(t, newShell(t, clone, home, append(slices.Clone(env), "MANDAT_LISTEN=127.0.0.1:"+authority)), stepsOf(moved), authority)
		})
	}
}

func follow(t *testing.T, sh *shell, steps []step, authority string) {
	if len(steps) == 0 {
		t.Fatal("the guide has no commands")
	}
	probe := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for _, s := range steps {
		output, ok := sh.run(s)
		t.Logf("$ %s%s", s.typed, output)
		if missing := s.missingFrom(output); missing != "" {
			t.Fatalf("that output lacks %q", missing)
		} else if !ok && s.shown == "" {
			t.Fatal("that failed")
		}
		if server := background.FindString(s.typed); server != "" {
			testenv.Eventually(t, server, func() bool {
				// An open port is not enough: an authority takes its port before it has written its files.
				resp, err := probe.Get("http://127.0.0.1:" + cmp.Or(freePort.FindString(server), authority) + "/readyz")
				return err == nil && resp.Body.Close() == nil && resp.StatusCode < http.StatusInternalServerError
			})
		}
	}
}

// onFreePorts also returns the port that stands for an authority's default.
func onFreePorts(t *testing.T, page string) (moved, authority string) {
	free := map[string]string{}
	move := func(old string) string {
		if free[old] == "" {
			_, free[old], _ = net.SplitHostPort(testenv.FreeAddr(t))
		}
		return free[old]
	}
	return port.ReplaceAllStringFunc(page, move), move("8470")
}

// freshClone copies the files that git knows, with their uncommitted changes.
func freshClone(t *testing.T) string {
	list, err := exec.Command("git", "-C", testenv.Root(), "ls-files", "-z", "--cached", "--others", "--exclude-standard").Output()
	testenv.Need(t, "a git clone", err)
	dir := t.TempDir()
	for name := range strings.SplitSeq(string(list), "\x00") {
		if text, err := os.ReadFile(filepath.Join(testenv.Root(), name)); err == nil { // or it was deleted
			copied := filepath.Join(dir, name)
			must(t, errors.Join(os.MkdirAll(filepath.Dir(copied), 0o700), os.WriteFile(copied, text, 0o600)))
		}
	}
	return dir
}

// readersEnv has mandat on the path. Go, pip and npm install from what the other tests have fetched already.
func readersEnv(t *testing.T) []string {
	testenv.NeedNode22(t)
	python, err := exec.LookPath(testenv.Tool("python/bin/python3"))
	testenv.Need(t, "Python with the client's packages", err)
	bin := t.TempDir()
	must(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "mandat")))
	node := filepath.Dir(testenv.Node(t, "").Path)
	ask := func(program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Env = append(cmd.Environ(), "PATH="+node+":"+os.Getenv("PATH"))
		out, err := cmd.Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	config, err := os.UserConfigDir()
	must(t, err)
	return append(
		slices.DeleteFunc(os.Environ(), ownSetting.MatchString),
		"PATH="+strings.Join([]string{bin, filepath.Dir(python), node, os.Getenv("PATH"), testenv.Tool("postgres/bin")}, ":"),
		"XDG_CONFIG_HOME="+config, "BROWSER=true",
		"GOCACHE="+ask("go", "env", "GOCACHE"), "GOMODCACHE="+ask("go", "env", "GOMODCACHE"), "GOSUMDB=off",
		"PYTHONPATH="+ask(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"),
		"PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0", // pip reads the second the wrong way round
		"npm_config_cache="+ask(filepath.Join(node, "npm"), "config", "get", "cache"),
		"npm_config_userconfig="+ask(filepath.Join(node, "npm"), "config", "get", "userconfig"),
		"npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false",
	)
}

// readersPostgres returns the variables that lead to a new server.
func readersPostgres(t *testing.T) []string {
	host, port, _ := net.SplitHostPort(testenv.Postgres(t).Addr)
	return []string{"PGHOST=" + host, "PGPORT=" + port, "PGUSER=mandat"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
