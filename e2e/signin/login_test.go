package signin

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

// Each program delegates below the credential, asks before a tool, and prints whom it acted for.
const (
	loginPython = `
import sys, mandat
with mandat.Agent.load(sys.argv[1]).delegate("python") as helper:
    helper.check("lookup", {"key": "a"})
    print(helper.delegation().subject)
`
	loginJavaScript = `
import { Agent } from "mandat";
await (await Agent.load(process.argv[1])).delegate({ name: "typescript" }, async (helper) => {
  await helper.check({ tool: "lookup", args: { key: "a" } });
  console.log((await helper.delegation()).subject);
});
`
)

func (c *company) loginServesEverySDK(t *testing.T, p person) {
	dir := t.TempDir()
	file, grant := filepath.Join(dir, "me.json"), filepath.Join(dir, "grant.yaml")
	// The credential keeps this request, whose argument is named as one of its own members is.
	must(t, os.WriteFile(grant, []byte("tools: {desk/who: {}, host/lookup: {args: {key: {one_of: [a]}}}}"), 0o600))
	login := testenv.Start(t, c.Commands.Command(t, "login", "--issuer", c.issuer, "--grant", grant, "--no-browser", "--out", file))
	link := regexp.MustCompile(`(http\S+/authorize\?\S+)\n`)
	testenv.Eventually(t, "a link", func() bool { return link.MatchString(login.Output()) })
	p.logsIn(link.FindStringSubmatch(login.Output())[1])
	p.allows("only with the app's own key")
	must(t, login.Wait())

	own, err := sdk.Load(file)
	must(t, err)
	helper, err := own.Delegate(t.Context(), sdk.Request{Name: "go"})
	must(t, err)
	_, err = helper.Check(t.Context(), sdk.Call{Tool: "lookup", Args: []byte(`{"key":"a"}`)})
	must(t, err)
	inPython, inNode := exec.Command(python(t, "python"), "-B", "-c", loginPython, file), testenv.Node(t, "--input-type=module", "-e", loginJavaScript, file)
	inPython.Dir, inNode.Dir = source("sdk/python/src"), testenv.TypeScriptClient(t, source("sdk"))
	for _, cmd := range []*exec.Cmd{inPython, inNode} {
		program := testenv.Start(t, cmd)
		if err := program.Wait(); err != nil || strings.TrimSpace(program.Stdout()) != p.subject() {
			t.Errorf("%s acted for %q: %v", cmd.Path, program.Stdout(), err)
		}
	}

	t.Log("the person's other pages")
	p.open(c.issuer + "/authorize?client_id=unknown")
	p.sees("bad-request", "app")
	p.open(c.issuer + api.ConsolePath)
	p.sees("own-agents", "My agents", p.subject())
}
