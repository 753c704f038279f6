package differential

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
)

const (
	fileLimit   = "path_not_match: [secret]"
	searchLimit = "query: {fields: {owner: {equals: me}, tag: {prefix: pub}, q: {optional: true}}}"
	payLimit    = "body: {fields: {to: {one_of: [ann]}, amount: {min: 0, max: 50}, memo: {optional: true}}}"
	orderLimit  = "body: {fields: {item: {one_of: [book]}, tag: {prefix: pub, optional: true}, note: {optional: true}}}"
)

// A regime is a grant, with the test's own idea of what it allows.
type regime struct {
	name, tools, grant string
	allows             func(reading) bool
}

var regimes = []regime{{
	name: "paths", allows: allowedByPath, grant: `
tools:
  api/GET:
    cases:
      - args: {path: {path_under: [/files/public, /docs], ` + fileLimit + `}}
      - args: {path: {equals: /search}, ` + searchLimit + `}
  api/POST:
    cases:
      - args: {path: {equals: /pay}, ` + payLimit + `}
      - args: {path: {equals: /order}, ` + orderLimit + `}
      - {args: {path: {equals: /notes}}, other_args: allow}`,
}, {
	name: "routes", allows: allowedByRoute, tools: namedRoutes(), grant: `
tools:
  api/GET: {args: {path: {path_under: [/docs]}}}
  api/file: {args: {value: {path_under: [/public], ` + fileLimit + `}}}
  api/project: {args: {value: {one_of: ["7", group/app]}}}
  api/user: {args: {value: {none_of: [root]}}}
  api/public_key: {}
  api/search: {args: {` + searchLimit + `}}
  api/pay: {args: {` + payLimit + `}}
  api/order: {args: {` + orderLimit + `}}
  api/note: {}`,
}}

// namedRoutes leaves two routes to the tool GET.
func namedRoutes() string {
	file := "tools:\n  GET: {}\n"
	for _, route := range routes {
		if route.name != "page" && route.name != "private" {
			file += fmt.Sprintf("  %s: {route: %q}\n", route.name, route.pattern)
		}
	}
	return file
}

func allowedByPath(r reading) bool {
	switch r.Method + " " + r.Path {
	case "GET /search":
		return allowedSearch(r)
	case "POST /pay":
		return allowedPayment(r)
	case "POST /order":
		return allowedOrder(r)
	case "POST /notes":
		return true
	}
	return r.Method == http.MethodGet && (under(r.Path, "/files/public") || under(r.Path, "/docs")) && !isSecret(r.Path) && len(r.Query) == 0
}

func allowedByRoute(r reading) bool {
	switch r.Route {
	case "", "public_key", "note":
		return true
	case "page":
		return under("/docs/"+r.Value, "/docs")
	case "file":
		return under("/"+r.Value, "/public") && !isSecret(r.Value)
	case "project":
		return r.Value == "7" || r.Value == "group/app"
	case "user":
		return r.Value != "root"
	case "search":
		return allowedSearch(r)
	case "pay":
		return allowedPayment(r)
	case "order":
		return allowedOrder(r)
	}
	return false
}

func under(file, folder string) bool { return strings.HasPrefix(path.Clean(file)+"/", folder+"/") }

func isSecret(file string) bool { return slices.Contains(strings.Split(file, "/"), "secret") }

// A required field that a server does not see is outside the limit: its default would apply.
func allowedSearch(r reading) bool {
	return only(r.Query, "owner", "tag", "q") && each(r.Query["owner"], is("me")) && each(r.Query["tag"], isPublic)
}

func allowedPayment(r reading) bool {
	return allowedBody(r, func(body map[string]any) bool {
		amount, isNumber := body["amount"].(float64)
		return only(body, "to", "amount", "memo") && each(body["to"], is("ann")) && isNumber && amount >= 0 && amount <= 50
	})
}

func allowedOrder(r reading) bool {
	return allowedBody(r, func(body map[string]any) bool {
		return only(body, "item", "tag", "note") && each(body["item"], is("book")) && (body["tag"] == nil || each(body["tag"], isPublic))
	})
}

// allowedBody holds too if the server found no fields, as in a format that it does not read.
func allowedBody(r reading, allowed func(map[string]any) bool) bool {
	body, isObject := r.Body.(map[string]any)
	return len(r.Query) == 0 && (r.Body == nil || isObject && (len(body) == 0 || allowed(body)))
}

func only(fields map[string]any, names ...string) bool {
	for name := range fields {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return true
}

// each judges every value of a repeated field, since an application may take any.
func each(value any, allowed func(string) bool) bool {
	if list, repeated := value.([]any); repeated {
		return !slices.ContainsFunc(list, func(item any) bool { return !each(item, allowed) })
	}
	text, isText := value.(string)
	return isText && allowed(text)
}

func is(want string) func(string) bool { return func(got string) bool { return got == want } }

func isPublic(tag string) bool { return strings.HasPrefix(tag, "pub") }

func TestNoServerReadsWhatPassesAsOutsideTheLimits(t *testing.T) {
	t.Parallel()
	servers, a := startServers(t), e2etest.Serve(t)
	byStatement := map[string][]server{}
	for _, s := range servers {
		byStatement[s.reads] = append(byStatement[s.reads], s)
	}
	for _, regime := range regimes {
		t.Run(regime.name+"/any server", func(t *testing.T) { regime.holds(t, a, "", servers, 1500) })
		for reads, servers := range byStatement {
			t.Run(regime.name+"/stated for "+servers[0].name, func(t *testing.T) { regime.holds(t, a, reads, servers, 200) })
		}
	}
	t.Run("without the gateway", func(t *testing.T) {
		t.Parallel()
		attemptsGetOutside(t, servers)
	})
}

// holds gives each server the very bytes that the gateway sent on, so that one decision serves for all.
func (g regime) holds(t *testing.T, a *e2etest.Authority, reads string, servers []server, requests int) {
	if reads != "" {
		g.tools += "reads: {" + reads + "}\n"
	}
	gateway := newDoor(t, a, g.tools, g.grant)
	t.Parallel()
	d, faults, total := newDice(t), faults{t: t}, requests**rounds
	twistedPasses, understood := 0, map[string]int{}
	for r, twisted := range d.attempts(total) {
		through, passed, answer := gateway.send(t, r)
		if !passed {
			if !twisted && g.mustPass(r) {
				faults.add(r, "a plain request within the limits was refused: %s", answer)
			}
			continue
		}
		if twisted {
			twistedPasses++
		}
		var outside []string
		for _, s := range servers {
			if read, ok := s.read(t, through.raw); ok {
				if understood[s.name]++; !g.allows(read) {
					outside = append(outside, fmt.Sprintf("%s read %.500q", s.name, fmt.Sprintf("%+v", read)))
				}
			}
		}
		if outside != nil {
			faults.add(r, "it passed, and is outside the limits:\n%s", strings.Join(outside, "\n"))
		}
	}
	if t.Logf("%d twisted requests of %d passed", twistedPasses, total); twistedPasses < total/25 {
		t.Error("too few passed to show anything")
	}
	for _, s := range servers {
		if understood[s.name] < total/25 {
			t.Errorf("%s understood only %d requests", s.name, understood[s.name])
		}
	}
}

// mustPass is for a request without a twist.
func (g regime) mustPass(r request) bool {
	if r.path == "/order" && strings.Contains(g.tools, "body: json") {
		return false
	}
	return r.method == "POST" || r.path == "/search" || slices.Contains(allowedPaths, r.path) || g.name == "routes" && slices.Contains(allowedRoutes, r.path)
}

// attemptsGetOutside shows that the test can fail: sent directly, twisted requests reach outside on every server.
func attemptsGetOutside(t *testing.T, servers []server) {
	const total = 200
	d := newDice(t)
	for _, s := range servers {
		reached := map[string]int{}
		for r, twisted := range d.attempts(total) {
			if read, ok := s.read(t, r.wire()); ok && twisted && !allowedByRoute(read) && !allowedByPath(read) {
				reached[read.Route]++
			}
		}
		if t.Logf("%s: %v", s.name, reached); len(reached) < 2 {
			t.Errorf("of %d requests, %s read as outside the limits only %v", total, s.name, reached)
		}
	}
}
