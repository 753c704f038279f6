package guides

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mandat/mandat/internal/test/testenv"
)

const (
	prompt = "[y/N]"
	yes    = prompt + " y"
)

// A shell is a reader's terminal, which keeps its folder, variables and jobs between steps.
type shell struct {
	t        *testing.T
	commands io.Writer
	statuses *bufio.Scanner
	keyboard *os.File
	terminal string
}

func newShell(t *testing.T, dir, home string, env []string) *shell {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "bash")
	cmd.Dir, cmd.Env = dir, append([]string{"HOME=" + home}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // with its jobs
	commands, err := cmd.StdinPipe()
	must(t, err)
	statuses, err := cmd.StdoutPipe()
	must(t, err)
	bash := testenv.Start(t, cmd)
	t.Cleanup(func() {
		cancel()
		_ = bash.Wait()
		endDaemons(t, home)
	})

	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	return &shell{t, commands, bufio.NewScanner(statuses), keyboard, fmt.Sprint("/dev/pts/", number)}
}

// run returns the step's output, and whether each of its commands succeeded.
func (sh *shell) run(s step) (output string, ok bool) {
	script := filepath.Join(sh.t.TempDir(), "step")
	must(sh.t, os.WriteFile(script, []byte(s.typed), 0o600))
	_, err := sh.keyboard.WriteString(strings.Repeat("y\n", strings.Count(s.shown, yes)))
	must(sh.t, err)
	_, err = fmt.Fprintf(sh.commands, "ended=well; trap ended=badly ERR; . '%[1]s' <%[2]s >'%[1]s.out' 2>&1; echo $ended\n", script, sh.terminal)
	must(sh.t, err)
	ok = sh.statuses.Scan() && sh.statuses.Text() == "well"
	printed, err := os.ReadFile(script + ".out")
	must(sh.t, err)
	return string(printed), ok
}

// endDaemons ends what "mandat init" started, which has left the shell's process group.
func endDaemons(t *testing.T, home string) {
	data := filepath.Join(home, ".local", "share", "mandat")
	files, _ := filepath.Glob(filepath.Join(data, "mcp", "*", "gateway.pid"))
	for _, file := range append(files, filepath.Join(data, "serve.pid")) {
		text, _ := os.ReadFile(file)
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		testenv.Eventually(t, "the end of "+file, func() bool {
			args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return !strings.Contains(string(args), home) || syscall.Kill(pid, syscall.SIGKILL) != nil
		})
	}
}
