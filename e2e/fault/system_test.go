//go:build linux

package fault

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

// family returns a process of the test's own and its children. Each session of
// Postgres is a child.
func family(pid int) []int {
	pids := []int{pid}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		if _, parent := readStat(path); parent == pid {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, child)
		}
	}
	return pids
}

// readStat returns zeros for a process that has ended.
func readStat(path string) (state string, parent int) {
	text, _ := os.ReadFile(path)
	_, _ = fmt.Sscan(string(text[strings.LastIndexByte(string(text), ')')+1:]), &state, &parent)
	return state, parent
}

// freeze stops a process and its children, and returns once none of its threads runs.
func freeze(t *testing.T, pid int) (thaw func()) {
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	testenv.Eventually(t, "a process to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		for _, thread := range threads {
			if state, _ := readStat(thread); state != "T" && state != "" {
				return false
			}
		}
		return true
	})
	// A stopped parent reaps no child, so these ids stay theirs.
	pids := family(pid)
	for _, child := range pids[1:] {
		_ = syscall.Kill(child, syscall.SIGSTOP)
	}
	thaw = sync.OnceFunc(func() {
		for _, pid := range append(pids[1:], pid) {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	})
	t.Cleanup(thaw) // frozen children would outlive a failed test
	return thaw
}

// fillDisk makes a process and its children fail to write past the first 100
// bytes of any file, which tears a record as a full disk does.
func fillDisk(t *testing.T, pid int) {
	must(t, limitFiles(t, pid, "100"))
	for _, child := range family(pid)[1:] {
		_ = limitFiles(t, child, "100") // it may have ended
	}
}

func freeDisk(t *testing.T, pid int) { must(t, limitFiles(t, pid, "unlimited")) }

// limitFiles runs prlimit as the process's own user, who needs no privilege for it.
func limitFiles(t *testing.T, pid int, size string) error {
	cmd := exec.Command("prlimit", "--pid", strconv.Itoa(pid), "--fsize="+size+":")
	testenv.Need(t, "prlimit, of util-linux", cmd.Err)
	info, err := os.Stat(fmt.Sprint("/proc/", pid))
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t); int(owner.Uid) != os.Geteuid() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
