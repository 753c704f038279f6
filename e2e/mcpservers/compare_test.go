package mcpservers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

// A call is of a Tool, or else of one of the client's Methods.
type call struct {
	Tool, Method string
	With         any
	// Fails and Shows say what the server answers directly, so that two equal failures cannot pass for a success.
	Fails bool
	Shows string
	// Clock says that the answer tells the time. That is all that is left out of the comparison.
	Clock bool
}

func (c call) arguments() any { return cmp.Or[any](c.With, struct{}{}) }

// opening is asked of every server first.
var opening = []call{
	{Method: "listTools"}, {Method: "listResources"}, {Method: "listResourceTemplates"}, {Method: "listPrompts"},
	{Method: "getNegotiatedProtocolVersion"}, {Method: "getServerVersion"}, {Method: "getServerCapabilities"}, {Method: "getInstructions"},
}

// The toggles answer with a session's id and then send at random, and get-env shows the gateway's environment.
var notCompared = []string{"toggle-simulated-logging", "toggle-subscriber-updates", "get-env"}

var clock = regexp.MustCompile(`(\w{3} \w{3} \d\d \d{4} |\d{4}-\d\d-\d\dT)?\d?\d:\d\d:\d\d(.[AP]M)?|\w+day`)

// A transcript has each server's outcomes: those of the opening, then those of its calls.
type transcript map[string][]string

// converse makes every call, on all servers at once.
func (s *site) converse(h *host) transcript {
	all := transcript{}
	var servers sync.WaitGroup
	for server, calls := range s.calls {
		outcomes := make([]string, len(opening)+len(calls))
		all[server] = outcomes
		servers.Go(func() {
			for i, c := range slices.Concat(opening, calls) {
				if outcomes[i] = h.ask(server, c); c.Clock {
					outcomes[i] = clock.ReplaceAllString(outcomes[i], "TIME")
				}
			}
		})
	}
	servers.Wait()
	return all
}

func failed(outcome string) bool {
	return !strings.HasPrefix(outcome, `{"heard":`) || strings.Contains(outcome, `"isError":true`)
}

// checkDirect makes sure that the calls use each server in earnest.
func (s *site) checkDirect(direct transcript) {
	for server, calls := range s.calls {
		var listed struct {
			Result struct{ Tools []struct{ Name string } }
		}
		if err := json.Unmarshal([]byte(direct[server][0]), &listed, json.MatchCaseInsensitiveNames(true)); err != nil || len(listed.Result.Tools) == 0 {
			s.t.Fatalf("%s lists no tool: %.300s", server, direct[server][0])
		}
		for _, tool := range listed.Result.Tools {
			if !slices.Contains(notCompared, tool.Name) && !slices.ContainsFunc(calls, func(c call) bool { return c.Tool == tool.Name }) {
				s.t.Errorf("calls.yaml has no call of %s/%s", server, tool.Name)
			}
		}
		for i, c := range calls {
			if outcome := direct[server][len(opening)+i]; failed(outcome) != c.Fails || !strings.Contains(outcome, c.Shows) {
				s.t.Errorf("%s answers %+v with %.500s", server, c, outcome)
			}
		}
	}
}

func (s *site) compare(direct, guarded transcript) {
	for server, calls := range s.calls {
		for i, c := range slices.Concat(opening, calls) {
			a, b, same := direct[server][i], guarded[server][i], 0
			for same < min(len(a), len(b)) && a[same] == b[same] {
				same++
			}
			if from := max(0, same-80); a != b {
				s.t.Errorf("%s, %s%s differs at byte %d\ndirectly: %.400s\nguarded:  %.400s", server, c.Tool, c.Method, same, a[from:], b[from:])
			}
		}
	}
}
