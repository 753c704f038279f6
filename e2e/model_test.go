package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

func TestTheModelOfTheStop(t *testing.T) {
	for _, program := range []string{"spin", "gcc"} {
		_, err := exec.LookPath(program)
		testenv.Need(t, "spin", err)
	}
	for _, broken := range []string{"NOTHING", "ROWS_ALONE", "ORPHANS", "SKIP_MOVED", "LOG_FIRST", "SHORT_WAIT"} {
		spin := exec.Command("spin", "-D"+broken, "-run", "-DSAFETY", "-O1", "-E", filepath.Join(testenv.Root(), "docs", "stop.pml"))
		spin.Dir = t.TempDir()
		out, err := spin.CombinedOutput()
		want := "pan:1: assertion violated"
		if broken == "NOTHING" {
			want = "errors: 0"
		}
		if err != nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "depth too small") {
			t.Errorf("with %s broken, want %q: %v\n%s", broken, want, err, out)
		}
	}
}
