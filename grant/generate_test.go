package grant

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A domain is one argument, with operands and values that overlap often.
type domain struct {
	name     string
	keywords [][]string // a keyword, then its possible operands
	values   []string
}

var domains = []domain{
	{"n", [][]string{{"min", "0", "2", "3.5"}, {"max", "3", "5", "1e1"}, {"none_of", "[2]", "[3, 4]"}}, []string{"1", "2", "3", "4.0", "9", `"3"`}},
	{"k", [][]string{{"equals", `"a"`, `"b"`}, {"one_of", `["a"]`, `["a", "b"]`, `["b", 1]`}}, []string{`"a"`, `"a"`, `"b"`, "1"}},
	{"m", [][]string{{"max", "1", "2"}, {"one_of", "[1]", "[1, 2]", "[3]"}}, []string{"1", "2", "3"}},
	{
		"s", [][]string{{"prefix", `""`, `"a"`, `"ab"`}, {"suffix", `"z"`, `"bz"`}, {"max_length", "2", "3", "9"}},
		[]string{`"abz"`, `"az"`, `"bz"`, `"abbz"`, `"ab"`},
	},
	{
		"path", [][]string{
			{"path_under", `["/w"]`, `["/w/app"]`, `["/w/app/a", "/etc"]`, `["/w/app/out"]`, `["D:/w", "/"]`},
			{"path_not_match", `[".env"]`, `["b*"]`},
		},
		[]string{`"/w/app/a"`, `"/w/app/a/b"`, `"/w/x"`, `"/w/app/../x"`, `"/w/app/out/k"`, `"/w/app/notes"`, `"/w/app/.env"`, `"a"`, `"d:\\W\\a"`},
	},
	{
		"rel", [][]string{
			{"path_under", `["."]`, `["app"]`, `["app/a", "out"]`, `["/"]`, `["/app"]`, `["app", "/w/app"]`},
			{"path_not_match", `[".env"]`},
		},
		[]string{`"app/a"`, `"app/b"`, `"app/../x"`, `"out/k"`, `"notes"`, `"/app/a"`, `"/w/app/a"`},
	},
	{
		"git", [][]string{{
			"command", `["git"]`, `["git push"]`, `["git push -f"]`, `[{"run":"git","stdin":true}]`, `[{"run":"git","not":["-f"]}]`,
			`[{"run":"git push","not":["+*"]}]`, `[{"run":"git push","not":["-f","+*"],"stdin":true}]`, `[{"run":"git push -f","not":["-f"]}]`,
		}},
		[]string{`"git push"`, `"git push -f"`, `"git push +a/b"`, `"git log 2>&1"`, `"git push <<'E'\nx\nE"`},
	},
	{
		"url", [][]string{{"url_under", `["https://*.x.example"]`, `["https://a.x.example"]`, `["https://a.x.example/p", "https://x.example"]`}},
		[]string{`"https://a.x.example/p/q"`, `"https://a.x.example/q"`, `"https://b.x.example/p"`, `"https://x.example"`},
	},
	{"to", [][]string{{"email_domain", `["a.example"]`, `["a.example", "b.example"]`}}, []string{`"u@a.example"`, `"u@b.example"`}},
	{
		"sh", [][]string{{"command", `["git"]`, `["git log"]`, `["git log", "ls"]`}, {"path_not_match", `[".env"]`, `["git*"]`}},
		[]string{`"git log"`, `"git log .env"`, `"git push"`, `"git log && ls"`, `"ls a/.env"`},
	},
}

var (
	toolKeys  = []string{"v/*", "v/*", "v/*", "v/*", "v/a*", "v/a*", "v/ab*", "v/ab", "v/b", "w/*"}
	toolNames = []string{"v/a", "v/ab", "v/ab", "v/abc", "v/b", "v/c", "v/c", "w/a"}
)

// A generator writes the grants and calls of one scenario, all about the same one or two arguments.
type generator struct {
	*rand.Rand
	arguments []domain
	nesting   string // "", "each" or "fields"
	cases     int    // how many tools in a hundred have them
	demanding int    // and how many have a demand of their own
	// hops chooses the onward keys, in the scenarios that have them.
	hops *rand.Rand
	// people chooses the approvers, likewise.
	people *rand.Rand
}

func newGenerator(seed uint64) generator {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), demanding: 6}
	for _, i := range g.Perm(len(domains))[:1+g.IntN(3)/2] {
		g.arguments = append(g.arguments, domains[i])
	}
	g.nesting, g.cases = g.pick("", "", "", "each", "fields"), []int{0, 0, 70}[g.IntN(3)]
	if seed%4 == 3 {
		g.hops = rand.New(rand.NewPCG(seed, 1))
	}
	if seed%3 == 1 {
		g.people, g.demanding = rand.New(rand.NewPCG(seed, 2)), 20
	}
	return g
}

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// maybe returns a member with one of these values, percent times in a hundred.
func (g generator) maybe(percent int, key string, values ...string) string {
	if g.IntN(100) >= percent {
		return ""
	}
	return fmt.Sprintf("%q:%s", key, g.pick(values...))
}

func braces(members ...string) string {
	return "{" + strings.Join(strings.FieldsFunc(strings.Join(members, "\n"), func(r rune) bool { return r == '\n' }), ",") + "}"
}

// grant states each top-level field but tools this many times in a hundred.
func (g generator) grant(percent int) string {
	var tools []string
	for _, id := range asSet([]string{g.pick(toolKeys...), g.pick(toolKeys...), g.pick(toolKeys...)}[g.IntN(3):]) {
		tools = append(tools, g.maybe(100, id, g.tool()))
	}
	return braces(
		g.maybe(92, "tools", braces(tools...)),
		g.maybe(percent, "audience", `["v"]`, `["v","w"]`, `["v","w"]`),
		g.maybe(percent, "scope", `["a"]`, `["b"]`, `["a","b"]`),
		g.maybe(percent, "tier", `"read"`, `"write"`, `"critical"`),
		g.maybe(percent, "depth", "2", "3", "9"),
		g.maybe(percent, "ttl", "60", "600"),
		g.maybe(percent/2, "budget", `{"usd":5}`, `{"usd":9,"calls":9}`),
	)
}

func (g generator) tool() string {
	cases := make([]string, []int{0, 1, 1, 2, 2, 2, 3}[g.IntN(7)])
	for i := range cases {
		cases[i] = braces(g.limits(70), g.demand(30))
	}
	return braces(
		g.limits(70-g.cases*3/4),
		g.demand(g.demanding),
		g.maybe(g.cases, "cases", "["+strings.Join(cases, ",")+"]"),
		g.maybe(6, "cost", `{"usd":1}`, `{"usd":2}`, `{"usd":"n"}`),
		g.onward(),
		g.approvers(),
	)
}

func (g generator) onward() string {
	if g.Rand = g.hops; g.hops == nil {
		return ""
	}
	return g.maybe(60, "onward", `[]`, `["v/*"]`, `["v/*","w/*"]`, `["v/*","w/*"]`, `["v/a*"]`, `["v/ab","v/c"]`, `["v/b","w/a"]`) +
		"\n" + g.maybe(30, "onward_ttl", "60", "600", "900")
}

func (g generator) approvers() string {
	if g.Rand = g.people; g.people == nil {
		return ""
	}
	return g.maybe(45, "approvers", `["operators"]`, `["subject"]`, `["subject","operators"]`, `["group:a","subject"]`, `["group:a","operators","subject"]`)
}

func (g generator) limits(percent int) string {
	return g.maybe(percent, "args", g.members(g.nesting)) + "\n" + g.maybe(25, "other_args", `"allow"`, `"allow"`, `"deny"`)
}

func (g generator) demand(percent int) string {
	return g.maybe(percent, "approvals", "0", "1", "2") + "\n" + g.maybe(percent, "confirm", "true", "true", "false")
}

func (g generator) members(nesting string) string {
	if nesting == "fields" {
		return braces(g.maybe(90, "o", braces(g.maybe(85, "fields", g.members("")), g.maybe(25, "other_fields", `"allow"`, `"deny"`))))
	}
	var members []string
	for _, d := range g.arguments {
		var parts []string
		for _, k := range d.keywords {
			parts = append(parts, g.maybe(60, k[0], k[1:]...))
		}
		parts = append(parts, g.maybe(15, "nullable", "true", "true", "false"))
		if nesting == "each" {
			parts = []string{g.maybe(80, "each", braces(parts...))}
		}
		rule := braces(append(parts, g.maybe(25, "optional", "true", "true", "false"))...)
		if g.IntN(20) == 0 {
			rule = `{"absent":true}`
		}
		members = append(members, g.maybe(85, g.spell(d.name), rule))
	}
	return braces(members...)
}

func (g generator) spell(name string) string {
	if g.IntN(40) == 0 {
		return strings.ToUpper(name)
	}
	return name
}

func (g generator) call() Call {
	members := []string{g.maybe(8, "extra", "1")}
	for _, d := range g.arguments {
		value := g.pick(append([]string{"null"}, d.values...)...)
		if g.nesting == "each" {
			value = g.pick("["+value+"]", "["+value+","+g.pick(d.values...)+"]", "["+value+"]", value)
		}
		members = append(members, g.maybe(80, g.spell(d.name), value))
	}
	args := braces(members...)
	if g.nesting == "fields" {
		args = braces(g.maybe(95, "o", args, args, args, args, "1"))
	}
	c := Call{Tool: g.pick(toolNames...), Tier: []Tier{Read, Read, Read, Write, 0}[g.IntN(5)], Args: []byte(args)}
	if g.IntN(2) == 0 {
		c.Resolve = fakeResolve
	}
	if g.IntN(4) == 0 {
		c.Unread = g.arguments[0].name
	}
	if g.IntN(10) == 0 {
		c = Call{Scope: []string{g.pick("a", "b")}}
	}
	return c
}
