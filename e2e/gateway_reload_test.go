//go:build unix

package e2e

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/credential"
)

// underLoad makes a call again and again until the test ends, and fails it if one
// is not answered with want. The function waits for an answer that has these parts.
func underLoad(t *testing.T, want string, call func() string) (await func(parts ...string) string) {
	ctx, cancel := context.WithCancel(t.Context())
	var last atomic.Value
	var calling sync.WaitGroup
	last.Store("")
	for range 2 {
		calling.Go(func() {
			for ctx.Err() == nil {
				got := call()
				if last.Store(got); !strings.Contains(got, want) && ctx.Err() == nil {
					t.Errorf("a call failed: %s", got)
					return
				}
			}
		})
	}
	t.Cleanup(func() {
		cancel()
		calling.Wait()
	})
	return func(parts ...string) (got string) {
		t.Helper()
		for _, part := range parts {
			testenv.Eventually(t, part, func() bool {
				got = last.Load().(string)
				return strings.Contains(got, part)
			})
		}
		return got
	}
}

func TestReloadsFailNoCall(t *testing.T) {
	t.Parallel()
	g := configure(t)
	for _, name := range []string{"api", "who", "same", "gone", "new"} {
		g.enrol(name, "/"+name)
	}
	g.write("key.txt", "first")
	api := func(name, upstream, more string) string {
		return name + ": {as: api.json, headers: {X-Key: {file: key.txt}}, http: " + upstream + more + "}"
	}
	who := func(name, argument, more string) string {
		return name + ": {as: " + name + ".json, command: " + whoCommand(t, argument) + more + "}"
	}
	const token = ", env: {TOKEN: {file: key.txt}}"
	same, blue, green := who("same", "same", ""), mirror(t, "blue"), mirror(t, "green")
	g.servers(api("api", blue, ""), who("who", "one", token), same, who("gone", "gone", ""))
	g.start()
	lead := g.a.Lead("lead", "tools: [api/*, who/*, same/*, gone/*, new/*]")
	callWho, callSame, callGone := whoSession(t, lead, g.url+"/who"), whoSession(t, lead, g.url+"/same"), whoSession(t, lead, g.url+"/gone")
	awaitAPI := underLoad(t, "200 ", func() string { return fetch(lead.Client(), g.url+"/api/x") })
	awaitWho := underLoad(t, "pid=", func() string { return callWho("{}") })
	pidOf := regexp.MustCompile(`pid=\d+`).FindString
	untouched := pidOf(callSame("{}"))

	g.write("key.txt", "second")
	awaitAPI("X-Key:[second]")
	awaitWho("token=second")

	finishWho, finishGone := hold(t, gated(callWho)), hold(t, gated(callGone))
	g.servers(api("api", green, ""), who("who", "two", token), same, "new: {as: new.json, http: "+blue+"}")
	awaitAPI("green")
	awaitWho("arg=two")
	g.await("/readyz", `"new":"ready"`)
	wantText(t, fetch(lead.Client(), g.url+"/gone"), "404 ")
	wantText(t, finishWho(), "arg=one")
	wantText(t, finishGone(), "arg=gone")

	g.write("gateway.yaml", "servers: [")
	g.write("key.txt", "")
	g.wantLogged(1, "cannot reload the configuration")
	g.wantLogged(2, "key.txt is empty")
	g.write("key.txt", "third")
	awaitAPI("X-Key:[third]")

	// A new name and a new limit take a new verifier. A bad entry and a second claim leave the old ones.
	g.servers(api("renamed", blue, ", max_body: 99"), who("who", "three", ", tool: x"), same, "thief: {as: same.json, http: "+blue+"}")
	awaitAPI("blue")
	g.await("/readyz", `"renamed":"ready"`, `"thief":"misconfigured"`)
	hangUp(t, g.Process, "server=same")
	awaitWho("arg=two")
	if now := pidOf(callSame("{}")); now != untouched || now == "" {
		t.Errorf("an unchanged server went from %s to %s", untouched, now)
	}
	g.wantLogged(1, "cannot reload the configuration")

	g.a.Lead("other", "tools: [api/*, who/*, same/*, gone/*, new/*]")
	testenv.Eventually(t, "the leases of the three that run", func() bool { return len(g.a.Revoke("other").Verifiers) == 3 })
}

// hold begins a call of who_mcp.py, and returns what lets it answer.
func hold(t *testing.T, call func(gate string) string) (finish func() string) {
	gate, answer := filepath.Join(t.TempDir(), "gate"), make(chan string, 1)
	go func() { answer <- call(gate) }()
	testenv.Eventually(t, "the call", func() bool { return sure(filepath.Glob(gate)) != nil })
	return func() string {
		must(t, os.Remove(gate))
		return <-answer
	}
}

func gated(call func(arguments string) string) func(gate string) string {
	return func(gate string) string { return call(fmt.Sprintf(`{"gate":%q}`, gate)) }
}

func TestAReplacedServerFinishesItsCallsUnlessTheyAreStopped(t *testing.T) {
	t.Parallel()
	g := configure(t)
	g.enrol("who", "/who")
	g.servers("who: {as: who.json, command: " + whoCommand(t, "one") + "}")
	g.start()
	host := mcpHost(t, "--as", g.a.AddLead("lead", "tools: [who/*]"), g.url+"/who")
	finish := hold(t, func(gate string) string { return host("who", map[string]any{"gate": gate}) })
	finishStopped := hold(t, gated(whoSession(t, g.a.Lead("stopped", "tools: [who/*]"), g.url+"/who")))
	await := underLoad(t, "pid=", func() string { return host("who", map[string]any{}) })

	g.servers("who: {as: who.json, journal: calls.jsonl, command: " + whoCommand(t, "two") + "}")
	await("arg=two")
	g.a.Revoke("stopped")
	wantText(t, finishStopped(), "revoked")
	wantText(t, finish(), "arg=one")
}

func TestAServerFollowsItsVerifier(t *testing.T) {
	t.Parallel()
	g := configure(t, "--lease", "3s") // which a rekey waits out
	g.enrol("api", "/before")
	g.servers("api: {as: api.json, http: " + mirror(t, "api") + "}")
	g.start()
	did := sure(credential.Load(filepath.Join(g.dir, "api.json"))).Key.DID()
	g.a.Run("apply", "-f", tempFile(t, fmt.Sprintf("verifiers: {api: {did: %q, audience: %q}}", did, g.url+"/after")))
	g.await("/after", "401 ")
	wantText(t, fetch(g.a.Lead("lead", "tools: [api/*]").Client(), g.url+"/after/x"), "200 api /x")
	wantText(t, fetch(http.DefaultClient, g.url+"/before"), "404 ")

	must(t, os.Remove(filepath.Join(g.dir, "api.json")))
	g.wantLogged(1, "cannot reload the credential")
	g.a.Run("verifier", "rekey", "api", "--out", filepath.Join(g.dir, "api.json"))
	g.write("twin.json", string(sure(os.ReadFile(e2etest.Serve(t).AddVerifier("twin", g.url+"/after")))))
	g.servers("api: {as: api.json, http: "+mirror(t, "rekeyed")+"}", "twin: {as: twin.json, http: "+mirror(t, "twin")+"}")
	g.wantLogged(1, "the server api already answers at "+g.url+"/after")
	later := g.a.Lead("later", "tools: [api/*]").Client()
	testenv.Eventually(t, "the new key", func() bool { return strings.HasPrefix(fetch(later, g.url+"/after/x"), "200 rekeyed") })
}

func TestAServerTrustsItsOwnCA(t *testing.T) {
	t.Parallel()
	g, upstream := configure(t), httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(upstream.Close)
	g.enrol("own", "/own")
	g.enrol("other", "/other")
	g.write("own.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw})))
	certify(t, filepath.Join(g.dir, "all.pem"), filepath.Join(g.dir, "key"))
	g.servers("own: {as: own.json, ca: own.pem, http: "+upstream.URL+"}", "other: {as: other.json, http: "+upstream.URL+"}")
	g.start("--ca", filepath.Join(g.dir, "all.pem"))
	agent := g.a.Lead("lead", "tools: [own/*, other/*]").Client()
	wantText(t, fetch(agent, g.url+"/own"), "404 page not found")
	wantText(t, fetch(agent, g.url+"/other"), "502 ")
	must(t, os.Rename(filepath.Join(g.dir, "own.pem"), filepath.Join(g.dir, "all.pem")))
	testenv.Eventually(t, "the new --ca", func() bool { return strings.Contains(fetch(agent, g.url+"/other"), "404 page not found") })
}

// Kubernetes writes a new folder, and swaps one link to it.
func TestServersFollowASwappedCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	swap := func() *tls.Config {
		next := t.TempDir()
		trust := certify(t, filepath.Join(next, "cert"), filepath.Join(next, "key"))
		must(t, os.Symlink(next, filepath.Join(dir, "next")))
		must(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "data")))
		return trust
	}
	swap()
	var addrs []string
	for _, args := range [][]string{{"serve"}, {"gateway", "--config", tempFile(t, "servers: {}")}} {
		addrs = append(addrs, testenv.FreeAddr(t))
		args = append(args, "--listen", addrs[len(addrs)-1], "--tls-cert", filepath.Join(dir, "data/cert"), "--tls-key", filepath.Join(dir, "data/key"))
		server := testenv.Start(t, e2etest.Command(t, args...))
		testenv.Eventually(t, "the server", func() bool { return server.Stdout() != "" })
	}
	trusting := &http.Client{Transport: &http.Transport{TLSClientConfig: swap(), DisableKeepAlives: true}}
	for _, addr := range addrs {
		testenv.Eventually(t, "the new certificate", func() bool { return strings.HasPrefix(fetch(trusting, "https://"+addr+"/healthz"), "200 ") })
	}
}
