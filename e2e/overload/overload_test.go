//go:build linux

package overload

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/sdk"
)

const (
	busy          = "503 unavailable"
	authorityBusy = "503 temporarily_unavailable"
)

// TestOverload runs all floods against the same processes, so each meets the
// memory that the others have left behind.
func TestOverload(t *testing.T) {
	s := newSite(t)
	greedy, spender, removed := s.Lead("greedy", everything), s.as(t, s.Lead("spender", budgeted)), s.as(t, s.Lead("removed", everything))
	megabytes := func(n int) string { return `{"text":"` + strings.Repeat("x", n<<20-1000) + `"}` }

	s.during(t, "a stranger asks for a deeply nested grant", func(t *testing.T) {
		form := `grant_type=client_credentials&authorization_details=[{"type":"mandat","tools":{"host/Bash":{"args":{"command":{"command":["` +
			strings.Repeat("(", 32_000) + `"]}}}}}]`
		wantOnly(t, s.stranger().postAtOnce(24, s.URL+api.TokenPath, asForm, []byte(form)), "401 invalid_client")
	})

	s.during(t, "strangers and an agent stall at every route", func(t *testing.T) {
		agent, first := s.as(t, greedy), map[string]net.Conn{}
		inWaves(t, s.Addr, 300, func() {
			for _, from := range []sender{s.stranger(), agent} {
				for _, path := range []string{api.TokenPath, api.RevocationPath} {
					from.stall(t, s.URL+path, asForm, 1000, "", "")
				}
				for _, path := range []string{api.EvaluationPath, api.Supervise.Path, api.Sync.Path, event.Ship.Path, api.Watch.Path, api.Revoke.Path} {
					if conn := from.stall(t, s.URL+path, asJSON, 1000, "", ""); first[path] == nil {
						first[path] = conn
					}
				}
			}
		})
		// The host can tell a stranger by the headers. Elsewhere the oldest make room.
		wantOnly(t, map[string]int{heard(first[api.EvaluationPath]): 1}, "401 invalid_token")
		wantOnly(t, map[string]int{heard(first[api.Sync.Path]): 1}, authorityBusy)
	})

	s.during(t, "thousands of connections bring big headers", func(t *testing.T) {
		long := "Padding: " + strings.Repeat("x", 120<<10) + "\r\n"
		var tiny strings.Builder
		for i := 0; tiny.Len() < 120<<10; i++ {
			fmt.Fprintf(&tiny, "%x:\r\n", i)
		}
		gateway := strings.TrimPrefix(s.api.URL, "http://")
		for _, addr := range []string{s.Addr, gateway} {
			inWaves(t, addr, 300, func() { open(t, addr, "GET / HTTP/1.1\r\n"+tiny.String()) }) // 2 MB each, once parsed
		}
		inWaves(t, gateway, 2000, func() { open(t, gateway, "GET / HTTP/1.1\r\n"+long) })
		inWaves(t, s.Addr, 2500, func() { s.stranger().stall(t, s.URL+api.TokenPath, asForm, 1000, "", long) })
	})

	s.during(t, "a read-only agent posts 64 bodies of 8 MB", func(t *testing.T) {
		reader, err := greedy.Delegate(t.Context(), sdk.Request{Tier: grant.Read})
		must(t, err)
		wantOnly(t, s.as(t, reader).postAtOnce(64, s.api.URL+"/", asJSON, []byte(megabytes(8))), "403 tier")
		// Only its body names the tool of an MCP call, and the refusal is a result.
		call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"edit","arguments":` + megabytes(8) + `}}`
		wantOnly(t, s.as(t, reader).postAtOnce(64, s.mcp.URL+"/mcp", asJSON, []byte(call)), "200", busy)
	})

	s.during(t, "an agent that may write posts as many", func(t *testing.T) {
		agent := s.as(t, greedy)
		wantOnly(t, agent.postAtOnce(64, s.api.URL+"/", asJSON, []byte(megabytes(8))), "200", busy)
		call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"edit","arguments":` + megabytes(15) + `}}`
		wantOnly(t, agent.postAtOnce(20, s.mcp.URL+"/mcp", asJSON, []byte(call)), "200", busy)
		wantOnly(t, agent.postAtOnce(64, s.URL+api.EvaluationPath, asJSON, question(t, agent, megabytes(4))), "200", authorityBusy)
		wantOnly(t, s.stranger().postAtOnce(128, s.URL+api.Supervise.Path, asJSON, []byte(megabytes(4))), "403 access_denied")
	})

	s.during(t, "an agent claims long bodies, and sends little or nothing", func(t *testing.T) {
		agent, honest, start := s.as(t, greedy), s.as(t, s.honest), strings.Repeat(" ", 2*intake.Short)
		for url, body := range map[string][]byte{s.api.URL + "/": []byte(megabytes(4)), s.URL + api.EvaluationPath: question(t, honest, megabytes(4))} {
			first := agent.stall(t, url, asJSON, len(body), start, "")
			for range 100 {
				agent.stall(t, url, asJSON, len(body), start, "")
				agent.stall(t, url, asJSON, len(body), "", "")
			}
			wantOnly(t, honest.postAtOnce(4, url, asJSON, body), "200")
			wantOnly(t, map[string]int{strings.Fields(heard(first))[0]: 1}, "503")
		}
	})

	s.during(t, "a lead has 1,000 supervised calls in flight", func(t *testing.T) {
		wantOnly(t, spender.postAtOnce(1000, s.api.URL+"/", asJSON, []byte("{}")), "200", busy)
	})

	s.during(t, "a removed lead keeps asking", func(t *testing.T) {
		_, err := client.Call(t.Context(), s.Client, api.Remove, api.PartyName{Kind: api.Lead, Name: "removed"})
		must(t, err)
		wantOnly(t, removed.postAtOnce(300, s.URL+api.EvaluationPath, asJSON, question(t, removed, "{}")), "200 revoked")
		page, err := client.Call(t.Context(), s.Client, event.List, event.Query{Kind: event.KindDecision, Agent: removed.key.DID().String()})
		if must(t, err); len(page.Entries) != 10 {
			t.Errorf("the record has %d of its refusals", len(page.Entries))
		}
	})
}

// question asks the host about a call. It has no key, so each copy counts.
func question(t testing.TB, from sender, args string) []byte {
	e := api.NewEvaluation(from.key.DID().String(), "edit", api.CallProperties{Args: []byte(args)}, api.ToolProperties{})
	e.Context = api.Circumstances{}
	body, err := json.Marshal(e)
	must(t, err)
	return body
}
