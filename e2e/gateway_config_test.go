//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
)

// A configured gateway has a folder of its own, with gateway.yaml in it.
type configured struct {
	*testenv.Process
	t              *testing.T
	a              *e2etest.Authority
	dir, addr, url string
}

func configure(t *testing.T, flags ...string) *configured {
	addr := testenv.FreeAddr(t)
	return &configured{t: t, a: e2etest.Serve(t, flags...), dir: sure(filepath.EvalSymlinks(t.TempDir())), addr: addr, url: "http://" + addr}
}

// enrol writes NAME.json, for an audience or for a path of the gateway's.
func (g *configured) enrol(name, audience string) {
	if !strings.Contains(audience, "://") {
		audience = g.url + audience
	}
	g.write(name+".json", string(sure(os.ReadFile(g.a.AddVerifier(name, audience)))))
}

func (g *configured) write(name, text string) { rewrite(g.t, filepath.Join(g.dir, name), text) }

func (g *configured) servers(entries ...string) {
	g.write("gateway.yaml", "version: 1\nservers:\n  "+strings.Join(entries, "\n  ")+"\n")
}

func (g *configured) start(flags ...string) {
	g.Process = g.a.Commands.Start(g.t, g.addr, append([]string{"gateway", "--config", filepath.Join(g.dir, "gateway.yaml"), "--listen", g.addr}, flags...)...)
}

func (g *configured) await(path string, parts ...string) {
	g.t.Helper()
	for _, part := range parts {
		testenv.Eventually(g.t, part+" at "+path, func() bool { return strings.Contains(fetch(http.DefaultClient, g.url+path), part) })
	}
}

func (g *configured) wantLogged(times int, text string) {
	g.t.Helper()
	testenv.Eventually(g.t, text, func() bool { return strings.Count(g.Output(), text) >= times })
	if n := strings.Count(g.Output(), text); n != times {
		g.t.Errorf("%q was logged %d times", text, n)
	}
}

// fetch returns "STATUS BODY". The headers are names and values in turn.
func fetch(c *http.Client, url string, headers ...string) string {
	req := sure(http.NewRequest(http.MethodGet, url, http.NoBody))
	for i := 0; i < len(headers); i += 2 {
		req.Header[headers[i]] = []string{headers[i+1]}
	}
	return answerOf(c.Do(req))
}

func answerOf(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body), " ", err)
}

// mirror is an API that answers with its name and the request's target and headers.
func mirror(t *testing.T, name string) string {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, name, r.RequestURI, r.Header)
	}))
	t.Cleanup(upstream.Close)
	return upstream.URL
}

func whoCommand(t *testing.T, argument string) string {
	return `["` + strings.Join(append(pythonScript(t, "who_mcp.py"), argument), `", "`) + `"]`
}

// whoSession opens an MCP session that it never opens again, and returns what calls its tool.
func whoSession(t *testing.T, agent *sdk.Agent, url string) func(arguments string) string {
	t.Helper()
	resp := sure(agent.Client().Post(url, "application/json", strings.NewReader(string(mcpwire.NewRequest(mcpwire.Initialize, mcpwire.Hello()).Bytes()))))
	wantText(t, answerOf(resp, nil), "serverInfo")
	return func(arguments string) string {
		call := mcpwire.NewRequest("tools/call", mcpwire.Object{"name": mcpwire.JSON("who"), "arguments": []byte(arguments)})
		req := sure(http.NewRequest(http.MethodPost, url, strings.NewReader(string(call.Bytes()))))
		req.Header.Set(mcpwire.HeaderSession, resp.Header.Get(mcpwire.HeaderSession))
		return answerOf(agent.Client().Do(req))
	}
}

func TestOneGatewayServesEachAtItsAudience(t *testing.T) {
	t.Parallel()
	g, metrics := configure(t), testenv.FreeAddr(t)
	remote, _ := echoServer(t, "echo")
	otherHost := strings.Replace(g.url, "127.0.0.1", "localhost", 1)
	for name, audience := range map[string]string{"root": "", "api": "/api", "inner": "/api/v2", "twin": otherHost + "/api", "who": "/who", "remote": "/mcp/remote"} {
		g.enrol(name, audience)
	}
	g.write("key.txt", "\uFEFFs3cret\r\n")
	g.write("open.yaml", "tools: {up: {route: GET /readyz, public: true}, GET: {}}")
	g.servers(
		"root: {as: root.json, tools: open.yaml, http: "+mirror(t, "root")+"}",
		"api: {as: api.json, max_body: 10, http: "+mirror(t, "api")+", headers: {Authorization: {file: key.txt}, X-Api-Key: {file: key.txt}, X-Tenant: acme}}",
		"inner: {as: inner.json, http: "+mirror(t, "inner")+", headers: {Authorization: {file: key.txt, verbatim: true}}}",
		"twin: {as: twin.json, http: "+mirror(t, "twin")+"}",
		"who: {as: who.json, env: {TOKEN: {file: key.txt}}, command: "+whoCommand(t, "one")+"}",
		"remote: {as: remote.json, mcp: "+remote+"}",
	)
	g.start("--metrics", metrics, "--json")
	credential := g.a.AddLead("lead", "tools: [root/*, api/*, inner/*, twin/*, who/*, remote/*]")
	lead := sure(sdk.Load(credential))
	agent := lead.Client()
	for url, want := range map[string]string{
		g.url + "/api/x": "200 api /x ", g.url + "/api": "200 api / ", g.url + "/api/v2/x": "200 inner /x ", g.url + "/api/v22": "200 api /v22 ",
		g.url + "/apis": "200 root /apis ", g.url + "/healthz": "200 root /healthz ", otherHost + "/api/v2/x": "200 twin /v2/x ",
	} {
		wantText(t, fetch(agent, url), want)
	}
	forged := fetch(agent, g.url+"/api/x", "X-Tenant", "forged", "x_api_key", "forged", "X.Tenant", "forged", "Connection", "X-Api-Key")
	if wantText(t, forged, "Authorization:[Bearer s3cret]", "X-Api-Key:[s3cret]", "X-Tenant:[acme]"); strings.Contains(forged, "forged") {
		t.Errorf("an agent set an upstream header: %s", forged)
	}
	wantText(t, fetch(agent, g.url+"/api/v2/x"), "Authorization:[s3cret]")
	wantText(t, answerOf(agent.Post(g.url+"/api/x", "text/plain", strings.NewReader("eleven long"))), "413")
	wantText(t, whoSession(t, lead, g.url+"/who")("{}"), "arg=one token=s3cret dir="+g.dir+" ")
	wantText(t, mcpHost(t, "--as", credential, g.url+"/mcp/remote/mcp")("echo", nil), "ran")
	wantText(t, fetch(g.a.Lead("narrow", "tools: [api/*]").Client(), g.url+"/api/v2/x"), "401")

	for path, want := range map[string]string{
		"/healthz": "200 ok", "/readyz": "200 root /readyz", "/api//x": "401", "/who/../api/x": "404",
		"/.well-known/oauth-protected-resource/who":    `"resource":"` + g.url + `/who"`,
		"/.well-known/oauth-protected-resource/api/v2": `"resource":"` + g.url + `/api/v2"`,
		"/.well-known/oauth-protected-resource":        `"resource":"` + g.url + `"`,
	} {
		wantText(t, fetch(http.DefaultClient, g.url+path), want)
	}
	wantText(t, fetch(http.DefaultClient, "http://"+metrics+"/readyz"), "200", `"who":"ready"`)
	wantText(t, fetch(http.DefaultClient, "http://"+metrics+"/metrics"), `mandat_gateway_server_ready{server="twin"} 1`, `mandat_verifier_ready{verifier="who"} 1`)
	wantText(t, g.Output(), `"server":"who","line":"who has started"`)
	wantText(t, g.Stdout(), `"audience": "`+g.url+`/api/v2"`)
}

func TestABadServerTakesNoOtherDown(t *testing.T) {
	t.Parallel()
	g, api := configure(t), mirror(t, "api")
	for _, name := range []string{"good", "tools", "typo", "program", "secret", "pipe", "twice", "crash", "hang"} {
		g.enrol(name, "/v1/"+name)
	}
	g.enrol("root", "")
	g.a.AddVerifier("lost", g.url+"/v1/lost")
	g.write("bad.yaml", "tools: {x: {tier: raed}}")
	g.write("copy.json", string(sure(os.ReadFile(filepath.Join(g.dir, "twice.json")))))
	g.a.Run("keygen", "--issuer", g.a.URL, "--out", filepath.Join(g.dir, "stranger.json"))
	must(t, syscall.Mkfifo(filepath.Join(g.dir, "pipe"), 0o600))
	entry := func(name, more string) string {
		return fmt.Sprintf("%s: {as: %[1]s.json, http: %s, %s}", name, api, more)
	}
	lasting := []string{
		entry("good", ""), entry("lost", ""), entry("root", ""), entry("late", ""), entry("stranger", ""), entry("tools", "tools: bad.yaml"), entry("pipe", "tools: pipe"),
		entry("secret", "headers: {X-Key: {file: key.txt}}"), entry("twice", ""), "program: {as: program.json, command: [./serve]}",
		"crash: {as: crash.json, command: " + whoCommand(t, "one") + "}", "hang: {as: hang.json, command: [sleep, 600], tools: hang.yaml}",
	}
	g.write("hang.yaml", "tools: {x: {tier: read}}")
	g.servers(append(lasting, entry("typo", "hedaers: {}"), entry("copy", ""))...)
	g.start()
	g.await("/readyz", "200 ", `"good":"ready"`, `"late":"misconfigured"`)
	lead := g.a.Lead("lead", "tools: [good/*, root/*, tools/*, typo/*, secret/*, twice/*, crash/*, lost/*]")
	for _, path := range []string{"/v1/tools", "/v1/typo", "/v1/program/mcp", "/v1/secret", "/v1/pipe", "/v1/twice", "/v1/lost/x"} {
		got := fetch(lead.Client(), g.url+path)
		if wantText(t, got, "503 "); strings.Contains(got, g.dir) {
			t.Errorf("a local path: %s", got)
		}
	}
	wantText(t, fetch(lead.Client(), g.url+"/late/x"), "200 api /late/x") // a name is no place
	call := whoSession(t, lead, g.url+"/v1/crash")
	call(`{"crash":true}`)
	wantText(t, call("{}"), "arg=one")
	wantText(t, fetch(lead.Client(), g.url+"/v1/good/x"), "200 api /x")
	for query, want := range map[string]string{"good": "200 ", "typo": "503 ", "none": "404 "} {
		wantText(t, fetch(http.DefaultClient, g.url+"/readyz?server="+query), want)
	}

	g.enrol("late", "/late")
	g.write("bad.yaml", "tools: {GET: {}}")
	g.write("key.txt", "s3cret")
	must(t, os.WriteFile(filepath.Join(g.dir, "serve"), []byte("#!/bin/sh\n"), 0o700))
	g.await("/readyz", `"late":"ready"`, `"tools":"ready"`, `"secret":"ready"`, `"program":"ready"`)
	for _, cause := range []string{"the tier must", `line 15: unknown key \"hedaers\"`, "cannot run the server", "key.txt", "late.json", "not a regular file", "server=stranger"} {
		g.wantLogged(1, cause)
	}
	g.wantLogged(2, "same credential")
	g.servers(append(lasting, entry("typo", ""))...)
	g.await("/readyz", `"typo":"ready"`, `"twice":"ready"`)
	wantText(t, fetch(lead.Client(), g.url+"/v1/secret"), "X-Key:[s3cret]")
}

func TestAGatewayWaitsForTheAuthority(t *testing.T) {
	t.Parallel()
	g, redis, api := configure(t), testenv.Redis(t), mirror(t, "api")
	g.enrol("api", "/api")
	g.servers("api: {as: api.json, http: " + api + "}")
	single := &configured{t: t, a: g.a, addr: testenv.FreeAddr(t)}
	single.url = "http://" + single.addr
	flags := []string{"gateway", "--as", g.a.AddVerifier("single", single.url), "--http", api, "--listen"}
	lead := g.a.Lead("lead", "tools: [api/*, single/*]")
	g.a.Kill()
	redis.Kill()
	g.start("--redis", redis.URL, "--share-replays")
	single.Process = g.a.Commands.Start(t, single.addr, append(flags, single.addr)...)
	ended := testenv.Start(t, e2etest.Command(t, append(flags, "127.0.0.1:0")...))
	for _, g := range []*configured{g, single} {
		for path, want := range map[string]string{"/healthz": "200 ", "/readyz": "503 ", "/api/x": "503 "} {
			wantText(t, fetch(http.DefaultClient, g.url+path), want)
		}
		wantText(t, fetch(http.DefaultClient, g.url+"/healthz", "Dpop", "an agent's"), "503 ")
		if g.Stdout() != "" {
			t.Errorf("a ready line: %s", g.Stdout())
		}
	}
	testenv.Eventually(t, "the wait", func() bool { return strings.Contains(ended.Output(), "waiting") })
	ended.Signal(syscall.SIGTERM)
	must(t, ended.Wait())

	g.a.Start()
	single.await("/readyz", "200 ")
	g.await("/readyz", `"api":"unavailable"`)
	redis.Start()
	g.await("/readyz", "200 ")
	wantText(t, fetch(lead.Client(), g.url+"/api/x"), "200 api /x")
	wantText(t, fetch(lead.Client(), single.url+"/readyz"), "200 api /readyz")
	wantText(t, single.Stdout(), "the gateway single is listening at "+single.url+"; agents call "+single.url+"\n")
	g.wantLogged(1, "waiting for the authority")
	single.wantLogged(1, "waiting for the authority")
}

func TestSeveralUpstreamHeadersByFlags(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	g := a.Gateway("api", "--http", mirror(t, "api"), "--upstream-header", "X-Tenant: a, b",
		"--upstream-secret-file", tempFile(t, "one"), "--upstream-secret-header", "DD-API-KEY",
		"--upstream-secret-header", "authorization", "--upstream-secret-file", tempFile(t, "two"))
	wantText(t, fetch(a.Lead("lead", "tools: [api/*]").Client(), g.URL), "Dd-Api-Key:[one]", "Authorization:[Bearer two]", "X-Tenant:[a, b]")

	g = a.Gateway("last", "--http", mirror(t, "api"), "--upstream-secret-file", tempFile(t, "one"),
		"--upstream-secret-header", "X-Unused", "--upstream-secret-header", "X-Mandat-Secret")
	wantText(t, fetch(a.Lead("other", "tools: [last/*]").Client(), g.URL), "X-Mandat-Secret:[one]")
}

func TestAFullSpoolIsOnlyItsServers(t *testing.T) {
	t.Parallel()
	g, api := configure(t), mirror(t, "api")
	g.enrol("busy", "/busy")
	g.enrol("calm", "/calm")
	g.servers("busy: {as: busy.json, http: "+api+"}", "calm: {as: calm.json, http: "+api+"}")
	g.start("--max-spool", "20000")
	agent := g.a.Lead("lead", "tools: [busy/*, calm/*]").Client()
	wantText(t, fetch(agent, g.url+"/busy"), "200 ")
	g.a.Kill()
	testenv.Eventually(t, "a full spool", func() bool { return strings.HasPrefix(fetch(agent, g.url+"/busy"), "503 ") })
	wantText(t, fetch(http.DefaultClient, g.url+"/readyz"), `"busy":"unavailable","calm":"ready"`)
	wantText(t, fetch(agent, g.url+"/calm"), "200 ")
}
