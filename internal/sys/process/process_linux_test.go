package process_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/test/testenv"
)

// family starts a child and a daemon that ignore SIGTERM, and notes their ids.
const family = `trap '' TERM
sleep 60 & echo $! >>"$1"
(setsid sleep 60 & echo $! >>"$1")
echo $$ >>"$1"
`

func TestMain(m *testing.M) {
	if file := os.Getenv("FAMILY_FILE"); file != "" {
		tree, err := process.Start(exec.Command("sh", "-c", family+"wait", "sh", file))
		if err != nil {
			panic(err)
		}
		os.Exit(tree.Wait())
	}
	m.Run()
}

func start(t *testing.T, launch func(*exec.Cmd) (*process.Tree, error), script, file string) *process.Tree {
	t.Helper()
	tree, err := launch(exec.Command("sh", "-c", script, "sh", file))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tree.Stop(0) })
	return tree
}

// alive waits for the family to have started, and counts who is left.
func alive(t *testing.T, file string) (count int) {
	t.Helper()
	var ids []string
	testenv.Eventually(t, "three processes", func() bool {
		text, _ := os.ReadFile(file)
		ids = strings.Fields(string(text))
		return len(ids) == 3
	})
	for _, id := range ids {
		if pid, _ := strconv.Atoi(id); syscall.Kill(pid, 0) == nil {
			count++
		}
	}
	return count
}

func TestStopEndsTheTree(t *testing.T) {
	for _, launch := range []func(*exec.Cmd) (*process.Tree, error){process.Start, process.StartInForeground} {
		file := filepath.Join(t.TempDir(), "ids")
		tree := start(t, launch, family+"wait", file)
		before := alive(t, file)
		tree.Stop(20 * time.Millisecond)
		if after := alive(t, file); before != 3 || after != 0 || tree.Wait() != 128+9 {
			t.Errorf("%d processes, then %d, with exit code %d", before, after, tree.Wait())
		}
	}
}

func TestExitEndsTheTree(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ids")
	if code := start(t, process.Start, family+"exit 7", file).Wait(); code != 7 || alive(t, file) != 0 {
		t.Errorf("exit code %d, and %d processes left", code, alive(t, file))
	}
}

func TestKillingTheOwnerEndsTheTree(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ids")
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "FAMILY_FILE="+file)
	owner := testenv.Start(t, cmd)
	if alive(t, file) != 3 {
		t.Fatal("the family did not start")
	}
	owner.Kill()
	testenv.Eventually(t, "no process left", func() bool { return alive(t, file) == 0 })
}

func TestSignalReachesTheCommand(t *testing.T) {
	tree := start(t, process.Start, "exec sleep 60", "")
	tree.Signal(syscall.SIGUSR1)
	if code := tree.Wait(); code != 128+int(syscall.SIGUSR1) {
		t.Errorf("exit code %d", code)
	}
}

func TestStartNamesTheCause(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]error{"no-such-program": exec.ErrNotFound, dir + "/x": os.ErrNotExist, dir: os.ErrPermission} {
		if _, err := process.Start(exec.Command(path)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func TestCleanEnv(t *testing.T) {
	t.Setenv("SECRET", "s")
	t.Setenv("NAMED", "n")
	env, err := process.CleanEnv("NAMED", "SET=a=b")
	if err != nil || slices.Contains(env, "SECRET=s") || !slices.Contains(env, "PATH="+os.Getenv("PATH")) ||
		!slices.Equal(env[len(env)-2:], []string{"NAMED=n", "SET=a=b"}) {
		t.Errorf("got %q, %v", env, err)
	}
	if _, err := process.CleanEnv("NOT_SET_ANYWHERE"); err == nil {
		t.Error("an unset variable was accepted")
	}
}

func TestCleanEnvKeepsCertificatesAndNoProxy(t *testing.T) {
	t.Setenv("NODE_EXTRA_CA_CERTS", "/etc/company.pem")
	t.Setenv("HTTPS_PROXY", "http://user:password@proxy.example")
	env, err := process.CleanEnv()
	if err != nil || !slices.Contains(env, "NODE_EXTRA_CA_CERTS=/etc/company.pem") || strings.Contains(strings.Join(env, " "), "password") {
		t.Errorf("got %q, %v", env, err)
	}
}
