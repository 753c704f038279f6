package console

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// The commands run as the page has them, but on free ports.
func TestAnEmptyConsolesStepsRun(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("python3")
	testenv.Need(t, "python3", err)
	everywhere(t, func(t *testing.T, c *company) {
		b, mandat := newBrowser(t), e2etest.Command(t)
		go func() { // the reply would wait out the removed verifier's lease
			_, _ = client.Call(t.Context(), c.admin, api.Apply, api.Roster{Prune: []api.PartyKind{api.Lead, api.Verifier}})
		}()
		files, gateway := testenv.FreeAddr(t), testenv.FreeAddr(t)
		_, port, _ := net.SplitHostPort(files)
		ports := strings.NewReplacer("127.0.0.1:8471", gateway, "127.0.0.1:8000", files, "http.server 8000", "http.server "+port)
		run := func(line string) string {
			line, lasts := strings.CutSuffix(ports.Replace(line), " &")
			if lasts {
				line = "exec " + line
			}
			shell := exec.Command("sh", "-c", `PATH="$0:$PATH"; `+line, filepath.Dir(mandat.Path))
			shell.Dir, shell.Env = mandat.Dir, append(slices.Clip(mandat.Env), "MANDAT_CREDENTIAL="+c.Operator)
			p := testenv.Start(t, shell)
			if !lasts && p.Wait() != nil {
				t.Fatalf("%s: %s", line, p.Output())
			}
			return p.Stdout()
		}

		admin := c.signIn(c.admin)
		testenv.Eventually(t, "an empty console", func() bool { return strings.Contains(admin.get("").text(), "mandat verifier add") })
		b.signIn(c.link(c.admin, ""))
		var output string
		for step := range 3 {
			b.await(fmt.Sprintf(`document.querySelectorAll("#steps .pill").length == %d && document.querySelectorAll("#steps pre").length == %d`, step, 3-step))
			b.shot(fmt.Sprint("first-steps-", step))
			for line := range strings.SplitSeq(must(chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector("#steps pre").innerText`))), "\n") {
				output = run(line)
			}
			for _, server := range []string{files, gateway} {
				testenv.Eventually(t, "the servers to listen", func() bool {
					conn, err := net.Dial("tcp", server)
					return err == nil && conn.Close() == nil
				})
			}
			b.open(c.URL + api.ConsolePath)
		}
		if output != "hello\n" {
			t.Errorf("the call printed %q", output)
		}
		b.shows("No delegation is live")
		b.shot("first-steps-done")
		run(b.textsOf("#tree code")[0])
		b.open(c.URL + api.ConsolePath)
		b.shows("1 tree", "helper")
	})
}
