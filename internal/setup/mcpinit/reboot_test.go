//go:build unix

package mcpinit_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/test/testenv"
)

func TestComesBackAfterAReboot(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, strings.Replace(oneServer, `{"files"`, `{"plain": {"command": "./server", "args": ["serve"]}, "files"`, 1))
	d.init()
	d.reboot()
	d.env = append(d.env, "MANDAT_DURABILITY=wrong", "MANDAT_POLICY=missing") // a project's
	files := d.open("files")
	d.has(files(call("look")), "'SECRET-1' in app")
	d.reboot() // under an open host
	d.has(files(call("look")), "'SECRET-1' in app")
	d.env = d.env[:len(d.env)-2]

	// A value from the environment is neither kept nor taken from a host's.
	d.write(d.report.Config, regexp.MustCompile(`TOKEN: .*`).ReplaceAllString(d.read(d.report.Config), "TOKEN: {env: MINE}"))
	d.env = append(d.env, "MINE=SECRET-mine")
	d.init()
	d.has(files(call("look")), "SECRET-mine")
	d.has(d.read(filepath.Join(d.report.Profile, "gateway.json")), "not SECRET")
	d.reboot()
	d.has(d.open("plain")(call("look")), "in app")
	d.has(files(call("look")), "isError", "not SECRET")
	_, said := d.run(1, "", "doctor")
	d.has(said, "plain admits calls", "files is misconfigured", "-> mandat init mcp", "1 fault")
	d.init()
	d.has(files(call("look")), "SECRET-mine")

	// Doctor starts what a host would, and sees what keeps a host from it.
	d.reboot()
	squatter, err := net.Listen("tcp", strings.TrimPrefix(d.report.Gateway, "http://"))
	d.ok(err)
	d.has(files(call("look")), "isError", "another program listens")
	d.edit(d.file, testenv.Binary(t), "/gone/mandat")
	d.edit(d.file, `{"plain"`, `{"new": {"command": "./server", "args": ["serve"]}, "plain"`)
	_, said = d.run(1, "", "doctor")
	d.has(said, "another program listens", "/gone/mandat, which is gone", "new in", "2 faults")
	d.ok(squatter.Close())
	d.init()
	d.has(d.mandat("doctor"), "new admits calls", "not ->")

	d.init("--undo")
	d.has(d.mandat("doctor"), "none is set up")
	d.has(files(call("look")), "isError")
	if _, err := os.Stat(filepath.Join(d.report.Profile, "gateway.log")); err == nil {
		t.Error("an open host started the gateway after the undo")
	}
}

func TestACallWaitsForTheLeaseOfAnAuthorityThatAHookStarted(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	files, data := d.open("files"), filepath.Join(d.home, "data")
	d.has(files(call("look")), "in app")
	d.ok(syscall.Kill(d.report.PID, syscall.SIGKILL))
	testenv.Eventually(t, "the lease to lapse", func() bool {
		state, _ := daemon.Get(t.Context(), d.report.Gateway+"/readyz")
		return strings.Contains(string(state), "unavailable")
	})
	const read = `{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Read","tool_input":{}}`
	_, said := d.run(2, read, "hook", "claude-code", "--as", d.report.Credential, "--data", data)
	d.has(said, "not (unavailable)")
	d.has(files(call("look")), "in app")
}
