package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

// launcher stands for npx: it notes its environment, leaves a child and a
// daemon that ignore SIGTERM, and runs the server as another child.
const launcher = `trap '' TERM
env >"$NOTES/env"
sleep 600 & echo $! >>"$NOTES/ids"
(setsid sleep 600 & echo $! >>"$NOTES/ids")
echo $$ >>"$NOTES/ids"
"$@"
wait`

func TestGatewayLeavesNoProcess(t *testing.T) {
	t.Setenv("GATEWAY_SECRET", "s")
	server, _ := filesystemServer(t)
	a := e2etest.Serve(t)
	for name, signal := range map[string]syscall.Signal{"term": syscall.SIGTERM, "kill": syscall.SIGKILL} {
		notes := t.TempDir()
		gateway := a.Gateway(name, append([]string{"--env", "NOTES=" + notes, "--", "sh", "-c", launcher, "sh"}, server[1:]...)...)
		agent := a.Lead("lead-"+name, "audience: ["+name+"]")
		resp, err := agent.Client().Post(gateway.URL+"/mcp", "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("ping: %v, %v", resp, err)
		}
		if env, _ := os.ReadFile(filepath.Join(notes, "env")); !strings.Contains(string(env), "PATH=") || strings.Contains(string(env), "GATEWAY_SECRET") {
			t.Error("the server's environment lacks PATH, or has the gateway's secret")
		}
		ids, _ := os.ReadFile(filepath.Join(notes, "ids"))
		alive := func() (count int) {
			for _, id := range strings.Fields(string(ids)) {
				if pid, _ := strconv.Atoi(id); syscall.Kill(pid, 0) == nil {
					count++
				}
			}
			return count
		}
		if alive() != 3 {
			t.Fatalf("%d of 3 processes run", alive())
		}
		gateway.Signal(signal)
		if err := gateway.Wait(); signal == syscall.SIGTERM && (err != nil || alive() > 0) {
			t.Errorf("the gateway ended with %v, before %d of its processes", err, alive())
		}
		testenv.Eventually(t, "no process left after "+name, func() bool { return alive() == 0 })
	}
}
