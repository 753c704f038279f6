//go:build unix

package cli_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

func TestRunCommand(t *testing.T) {
	t.Parallel()
	authority := e2etest.Serve(t, "--lease", "2s")
	lead := authority.AddLead("lead", "tools: [host/*]")
	script := func(name, text string, flags ...string) *exec.Cmd {
		args := append([]string{"run", "--name", name}, append(flags, "--", "sh", "-c", text, testenv.Binary(t))...)
		cmd := e2etest.Command(t, args...)
		cmd.Env = append(cmd.Env, "MANDAT_CREDENTIAL="+lead, "TOKEN=hidden", "NAMED=shown")
		return cmd
	}
	// waiting starts a command with a grandchild, and returns that one's id.
	waiting := func(t *testing.T, name string) (*exec.Cmd, *testenv.Process, int) {
		cmd := script(name, `trap 'exit 8' USR1; sleep 600 & echo $!; wait`)
		p := testenv.Start(t, cmd)
		testenv.Eventually(t, "the command's start", func() bool { return strings.HasSuffix(p.Stdout(), "\n") })
		pid, err := strconv.Atoi(strings.TrimSpace(p.Stdout()))
		if err != nil {
			t.Fatal(err)
		}
		return cmd, p, pid
	}
	ended := func(t *testing.T, cmd *exec.Cmd, p *testenv.Process, grandchild, want int) {
		t.Helper()
		if _ = p.Wait(); cmd.ProcessState.ExitCode() != want || syscall.Kill(grandchild, 0) == nil {
			t.Errorf("%v, want exit code %d and no grandchild: %s", cmd.ProcessState, want, p.Output())
		}
	}

	t.Run("narrower", func(t *testing.T) {
		cmd := script("reader", `cat; echo "$MANDAT_CREDENTIAL"; env
			for tool in Read Write; do
				echo '{"hook_event_name":"PreToolUse","tool_name":"'$tool'","tool_input":{}}' | "$0" hook claude-code
				echo "$tool: $?"
			done
			exit 7`, "--tier", "read", "--env", "NAMED")
		cmd.Stdin = strings.NewReader("typed\n")
		out, _ := cmd.Output()
		text := string(out)
		for part, wanted := range map[string]bool{"typed\n": true, "NAMED=shown": true, "Read: 0": true, "Write: 2": true, "hidden": false, lead: false} {
			if strings.Contains(text, part) != wanted || cmd.ProcessState.ExitCode() != 7 {
				t.Fatalf("%q, %v:\n%s", part, cmd.ProcessState, text)
			}
		}
		if _, err := os.Stat(strings.Split(text, "\n")[1]); err == nil {
			t.Error("the credential is left behind")
		}
	})
	t.Run("refused", func(t *testing.T) {
		for want, cmd := range map[int]*exec.Cmd{
			3:   script("greedy", "echo ran", "--scope", "all"),
			2:   script("unset", "echo ran", "--env", "UNSET_VARIABLE"),
			127: e2etest.Command(t, "run", "--as", lead, "--", "./no-such-program"),
		} {
			if out, _ := cmd.Output(); len(out) > 0 || cmd.ProcessState.ExitCode() != want {
				t.Errorf("%v: %v: %s", cmd.Args, cmd.ProcessState, out)
			}
		}
	})
	t.Run("signals", func(t *testing.T) {
		for sig, want := range map[syscall.Signal]int{syscall.SIGUSR1: 8, syscall.SIGTERM: 128 + 15, syscall.SIGHUP: 128 + 1} {
			cmd, p, grandchild := waiting(t, "signalled")
			p.Signal(sig)
			ended(t, cmd, p, grandchild, want)
		}
	})
	t.Run("revoked", func(t *testing.T) {
		cmd, p, grandchild := waiting(t, "worker")
		authority.Revoke("worker")
		ended(t, cmd, p, grandchild, 3)
	})
	page, err := client.Call(t.Context(), authority.Client, api.Delegations, api.DelegationQuery{})
	for _, d := range page.Delegations {
		if d.State == api.Live {
			t.Errorf("%s outlives its command", d.Name)
		}
	}
	if err != nil || len(page.Delegations) == 0 {
		t.Errorf("no delegations: %v", err)
	}
	t.Run("cut off", func(t *testing.T) {
		cmd, p, grandchild := waiting(t, "stranded")
		authority.Link.Cut()
		ended(t, cmd, p, grandchild, 1)
	})
}

// The root is closed with the command, and that waits for all of its audiences.
func TestRunTakesARootForTheAudienceAlone(t *testing.T) {
	t.Parallel()
	authority := e2etest.Serve(t)
	lead := authority.AddLead("lead", "audience: [host, 'https://mail.example']")
	if out, err := e2etest.Command(t, "run", "--as", lead, "--name", "worker", "--audience", "host", "--", "true").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	page, err := client.Call(t.Context(), authority.Client, api.Delegations, api.DelegationQuery{Ended: true})
	if err != nil || len(page.Delegations) != 2 || !strings.Contains(string(page.Delegations[0].Grant), `"audience":["host"]`) {
		t.Errorf("%v: %+v", err, page.Delegations)
	}
}
