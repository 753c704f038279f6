// Package sdks tests the Python and TypeScript clients against real servers.
package sdks

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

// installWheel builds the wheel, installs it in a new environment in dir, and
// returns that Python. The dependencies are borrowed, so no index is asked.
func installWheel(t *testing.T, dir string) string {
	t.Helper()
	base, venv := python(t), filepath.Join(dir, "venv")
	run(t, dir, nil, base, "-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation", source("sdk/python"))
	run(t, dir, nil, base, "-m", "venv", "--without-pip", venv)
	site := only(t, venv, "lib", "python*", "site-packages")
	write(t, filepath.Join(site, "borrowed.pth"), run(t, dir, nil, base, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"))
	installed := filepath.Join(venv, "bin", "python")
	run(t, dir, nil, installed, "-m", "pip", "install", "--no-index", only(t, dir, "mandat-*.whl"))
	only(t, site, "mandat", "py.typed")
	return installed
}

// installTarball packs the client, and installs it beside what dir's package.json names.
func installTarball(t *testing.T, dir string) {
	t.Helper()
	npm := filepath.Join(filepath.Dir(node(t)), "npm")
	run(t, source("sdk/typescript"), nil, npm, "pack", "--pack-destination", dir)
	run(t, dir, nil, npm, "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", only(t, dir, "mandat-*.tgz"))
	only(t, dir, "node_modules", "mandat", "dist", "index.d.ts")
}

// TestInstalledPackages uses the clients only as a user gets them.
func TestInstalledPackages(t *testing.T) {
	py, js := t.TempDir(), t.TempDir()
	for _, name := range []string{"package.json", "grant.yaml", "main.ts"} {
		copyInto(t, js, source("examples/vercel-ai/"+name))
	}
	installTarball(t, js)
	installed := installWheel(t, py)
	linkPy, linkJS := copyInto(t, py, "testdata/link.py"), copyInto(t, js, "testdata/link.js")
	pyLink := func(args ...string) *exec.Cmd {
		return command(py, nil, installed, append([]string{linkPy}, args...)...)
	}
	program := node(t)
	jsLink := func(args ...string) *exec.Cmd { return command(js, nil, program, append([]string{linkJS}, args...)...) }

	t.Run("the Vercel AI example", func(t *testing.T) {
		testenv.NeedNode22(t)
		example(t, js, program, "main.ts")
	})
	t.Run("Python outlasts a silent replica", func(t *testing.T) { outlastsSilence(t, pyLink) })
	t.Run("TypeScript outlasts a silent replica", func(t *testing.T) { outlastsSilence(t, jsLink) })
	t.Run("one chain crosses three languages and one revocation halts it", func(t *testing.T) { crosses(t, e2etest.Serve(t), pyLink, jsLink) })
	t.Run("and does so with the released authority", func(t *testing.T) { crosses(t, e2etest.Released(t).Serve(t), pyLink, jsLink) })
}

func crosses(t *testing.T, a *e2etest.Authority, pyLink, jsLink func(...string) *exec.Cmd) {
	url := a.Gateway("api", "--http", upstream(t)).URL + "/echo"
	files := t.TempDir()
	pyFile, jsFile, goFile := filepath.Join(files, "py"), filepath.Join(files, "js"), filepath.Join(files, "go")

	lead := a.Lead("lead", "{tools: [api/GET, host/echo]}")
	first, err := lead.Delegate(t.Context(), sdk.Request{Name: "python"})
	must(t, err)
	must(t, first.Save(pyFile))
	inPython := link(t, pyLink(pyFile, jsFile, url))
	inPython("before", "admitted admitted")
	inNode := link(t, jsLink(jsFile, goFile, url))
	inNode("before", "admitted admitted")
	last, err := sdk.Load(goFile)
	must(t, err)
	inGo := func(agent *sdk.Agent, want string) {
		t.Helper()
		if got := e2etest.Outcome(agent, url); got != want {
			t.Errorf("%s: got %s, want %s", agent, got, want)
		}
	}
	inGo(last, e2etest.Admitted)

	a.Run("revoke", "python")
	inPython("after", "revoked revoked")
	inNode("after", "revoked revoked")
	inGo(last, "revoked")
	inGo(lead, e2etest.Admitted)
}

func copyInto(t *testing.T, dir, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return write(t, filepath.Join(dir, filepath.Base(path)), string(text))
}

// link starts a script from testdata, and returns a way to have it try its tools.
func link(t *testing.T, cmd *exec.Cmd) func(step, want string) {
	t.Helper()
	input, err := cmd.StdinPipe()
	must(t, err)
	p := testenv.Start(t, cmd)
	return func(step, want string) {
		t.Helper()
		lines := strings.Count(p.Stdout(), "\n")
		_, err := io.WriteString(input, step+"\n")
		must(t, err)
		testenv.Eventually(t, "an answer", func() bool { return p.Exited() || strings.Count(p.Stdout(), "\n") > lines })
		if !strings.HasSuffix(p.Stdout(), step+" "+want+"\n") {
			t.Fatalf("%s: got %q, want %q", step, p.Stdout(), want)
		}
	}
}

func example(t *testing.T, dir, program, script string) {
	a := e2etest.Serve(t)
	a.Run("agent", "add", "lead", "--grant", filepath.Join(dir, "grant.yaml"), "--out", filepath.Join(dir, "lead.json"))
	bin := t.TempDir()
	must(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "mandat")))
	out := run(t, dir, []string{"PATH=" + bin, "MANDAT_CREDENTIAL=" + a.Operator}, program, script, "lead.json")

	got := strings.Split(strings.TrimSpace(out), "\n")
	slices.Sort(got) // the two sub-agents run at once
	want := []string{
		"notes: /notes/draft-1 /notes/plan /private/salaries",
		"researcher: done",
		"researcher: read_note /notes/plan: ship on Friday",
		"researcher: read_note /private/salaries: denied (argument)",
		"writer: write_note /notes/draft-1: saved",
		"writer: write_note /notes/draft-2: halted (revoked)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", out, strings.Join(want, "\n"))
	}
}
