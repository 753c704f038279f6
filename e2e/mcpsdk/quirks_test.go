package mcpsdk

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/connect"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/mcpstdio"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

var quiet = slog.New(slog.DiscardHandler)

func overHTTP(t *testing.T, handler http.Handler) gateway.Upstream {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return gateway.Upstream{MCP: server.URL + "/mcp", Transport: server.Client().Transport.(*http.Transport)}
}

func overStdio(t *testing.T, quirk string) gateway.Upstream {
	program, err := os.Executable()
	must(t, err)
	return gateway.Upstream{Command: []string{program}, Env: []string{"BE_SERVER=1", "QUIRK=" + quirk}, MaxProcesses: 8, Stderr: t.Output()}
}

// guard returns the URL of a guard for a server.
func guard(t *testing.T, a *mandattest.Authority, name string, up gateway.Upstream, config mcpguard.Config) string {
	config.Server, config.Log = mcpwire.Endpoint{URL: up.MCP, Transport: up.Transport}, cmp.Or(config.Log, quiet)
	if up.MCP == "" {
		pool := mcpstdio.New(mcpstdio.Config{Command: up.Command, Env: up.Env, MaxProcesses: up.MaxProcesses, Log: quiet})
		t.Cleanup(pool.Close)
		config.Server, config.Forget = pool, pool.Forget
	}
	var guard *mcpguard.Guard
	url := a.Tool(name, func(v *verify.Verifier) http.Handler {
		var err error
		config.Verifier = v
		guard, err = mcpguard.New(config)
		must(t, err)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !guard.Serves(r.URL.Path) {
				http.NotFound(w, r)
				return
			}
			guard.ServeHTTP(w, r)
		})
	})
	t.Cleanup(guard.Close)
	return url
}

// listening returns the URL of "connect --listen".
func listening(t *testing.T, url string, agent *sdk.Agent) string {
	proxy, err := connect.New(connect.Config{URL: url, Agent: agent, Logger: quiet})
	must(t, err)
	listener, err := connect.Listen(t.Context(), ":0")
	must(t, err)
	served := make(chan error)
	go func() { served <- proxy.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(t, <-served) })
	return "http://" + listener.Addr().String()
}

func drafted(ctx context.Context, up gateway.Upstream) (map[string]toolsfile.Tool, string) {
	draft, err := gateway.DraftTools(ctx, up, toolsfile.File{})
	if err != nil {
		return nil, err.Error()
	}
	return draft.Tools, strings.Join(slices.Sorted(maps.Keys(draft.Tools)), ", ")
}

// Each server is drafted and pinned, and its tools are granted by name.
func TestWhatWorksDirectlyWorksThroughMandat(t *testing.T) {
	t.Parallel()
	a := mandattest.New(t)
	servers := map[string]gateway.Upstream{}
	for _, quirk := range []string{
		integerIDs, noEmptyParams, sameCursor, emptyCursor, emptyAtEnd, listedTwice, revisionMarch, revisionJune,
		batches, getIs404, getIsPage, redirects, typeOptions, notified200, notified204, sessionless, worded,
	} {
		servers["HTTP: "+quirk] = overHTTP(t, newQuirky(quirk))
	}
	for _, quirk := range []string{integerIDs, floatIDs, quotedIDs, revision2024, noisy, diesOnUnknown, deafToUnknown} {
		servers["stdio: "+quirk] = overStdio(t, quirk)
	}
	targets := map[string]any{}
	for name, up := range servers {
		pins, names := drafted(t.Context(), up)
		if names != "first, say it" {
			t.Errorf("%s: the draft has %s", name, names)
		}
		id := fmt.Sprint("v", len(targets))
		url := guard(t, a, id, up, mcpguard.Config{Tools: pins})
		agent := a.Lead("lead-"+id, fmt.Sprintf("{tier: read, tools: [%s/first, %[1]s/say it]}", id))
		targets[name+", through Mandat"], targets[name] = listening(t, url+"/mcp/", agent), up.MCP
		if up.MCP == "" {
			targets[name] = map[string]any{"command": up.Command[0], "env": map[string]string{"BE_SERVER": "1", "QUIRK": strings.TrimPrefix(name, "stdio: ")}}
		}
	}
	node := testenv.Start(t, testenv.Node(t, "mcp-quirks.js", string(mcpwire.JSON(targets))))
	must(t, node.Wait())
	var seen map[string]string
	must(t, json.Unmarshal([]byte(node.Stdout()), &seen))
	for name := range targets {
		if seen[name] != "first, say it: hello" {
			t.Errorf("%s: %s", name, seen[name])
		}
	}
}

func TestDraftsOfOddServers(t *testing.T) {
	t.Parallel()
	for quirk, want := range map[string]string{
		byCapability: "ask, first, guess, say it", noTools: "", undeclared: "first, say it",
		refusesNewer: "first, say it", refusesCapable: "first, say it", streamedBatch: "first, say it", polls: "first, say it",
	} {
		t.Run(quirk, func(t *testing.T) {
			t.Parallel()
			for _, up := range []gateway.Upstream{overHTTP(t, newQuirky(quirk)), overStdio(t, quirk)} {
				if _, got := drafted(t.Context(), up); got != want {
					t.Errorf("%s%s: %s", up.MCP, up.Command, got)
				}
			}
		})
	}
}

func TestOnlyADefinitionThatFollowsTheClientGetsASecondPin(t *testing.T) {
	t.Parallel()
	for quirk, others := range map[string]int{worded: 1, sleeper: 0} {
		draft, err := gateway.DraftTools(t.Context(), overHTTP(t, newQuirky(quirk)), toolsfile.File{})
		must(t, err)
		var text bytes.Buffer
		must(t, draft.WriteYAML(&text))
		file, err := toolsfile.Parse(text.Bytes())
		if err != nil || len(file.Tools["first"].OtherDefinitions) != others {
			t.Errorf("%s: %s%v", quirk, &text, err)
		}
		again, err := gateway.DraftTools(t.Context(), overHTTP(t, newQuirky(quirk)), file)
		if err != nil || !reflect.DeepEqual(again.Tools, draft.Tools) || (len(again.Notes) == 0) != (quirk == worded) {
			t.Errorf("%s, drafted again: %+v, %v", quirk, again, err)
		}
	}
}

func TestARedirectTakesTheSecretNowhereElse(t *testing.T) {
	t.Parallel()
	elsewhere := overHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	for want, handler := range map[string]http.Handler{
		"another origin": http.RedirectHandler(elsewhere.MCP+"/s3cret", http.StatusTemporaryRedirect),
		"status 302":     http.RedirectHandler("/s3cret", http.StatusFound),
		"more than 5":    http.RedirectHandler("/s3cret", http.StatusPermanentRedirect),
	} {
		if _, got := drafted(t.Context(), overHTTP(t, handler)); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("want %q in %s", want, got)
		}
	}
}
