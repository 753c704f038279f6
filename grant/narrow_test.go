package grant

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestNarrowingAKeyword(t *testing.T) {
	for _, c := range []struct{ parent, asked, child, refused string }{
		{parent: `one_of: [a, b]`, asked: `one_of: [b]`, child: `one_of: [b]`},
		{parent: `one_of: [a, b]`, asked: `one_of: [b, c]`, refused: "one_of"},
		{parent: `one_of: [a, b]`, asked: `equals: a`, child: `one_of: [a, b], equals: a`},
		{parent: `max: 5`, asked: `equals: 6`, refused: "equals"},
		{parent: `max: 5`, asked: `min: 1`, child: `min: 1, max: 5`},
		{parent: `max: 5`, asked: `max: 5.0000000000000000001`, refused: "max"},
		{parent: `min: 5`, asked: `min: 0`, refused: "min"},
		{parent: `max_length: 5`, asked: `max_length: 0`, child: `max_length: 0`},
		{parent: `prefix: ab`, asked: `prefix: ""`, refused: "prefix"},
		{parent: `suffix: b`, asked: `suffix: ab`, child: `suffix: ab`},
		{parent: `path_under: /a`, asked: `path_under: /a/b`, child: `path_under: /a/b`},
		{parent: `path_under: /a`, asked: `path_under: [/a/b, /ab]`, refused: "path_under"},
		{parent: `url_under: "https://*.a.example"`, asked: `url_under: "https://*.b.a.example/x"`, child: `url_under: "https://*.b.a.example/x"`},
		{parent: `url_under: "https://a.example"`, asked: `url_under: "https://*.a.example"`, refused: "url_under"},
		{parent: `email_domain: a.example`, asked: `email_domain: b.a.example`, refused: "email_domain"},
		{parent: `command: [git, ls]`, asked: `command: git log`, child: `command: git log`},
		{parent: `command: git log`, asked: `command: git`, refused: "command"},
		{parent: `none_of: [a]`, asked: `none_of: [b]`, child: `none_of: [a, b]`},
		{parent: `path_not_match: [a]`, asked: `path_not_match: []`, child: `path_not_match: [a]`},
		{parent: `each: {max: 5}`, asked: `each: {min: 1}`, child: `each: {min: 1, max: 5}`},
		{parent: `each: {max: 5}`, asked: `each: {max: 6}`, refused: "each.max"},
		{parent: `fields: {a: {}}`, asked: `fields: {b: {}}`, refused: "fields.b"},
		{parent: `fields: {a: {}}`, asked: `other_fields: allow`, refused: "other_fields"},
		{parent: `fields: {a: {}}, other_fields: allow`, asked: `fields: {b: {}}`, child: `fields: {a: {}, b: {}}, other_fields: allow`},
		{parent: `fields: {a: {}}, other_fields: allow`, asked: `other_fields: deny`, child: `fields: {a: {}}, other_fields: deny`},
		{parent: `fields: {a: {}}, other_fields: allow`, asked: `fields: {A: {}}`, refused: "fields.A"},
		{parent: ``, asked: `fields: {a: {}}`, child: `fields: {a: {}}`},
		{parent: `optional: true`, asked: `max: 1`, child: `max: 1, optional: true`},
		{parent: `optional: true`, asked: `optional: false`, child: `optional: false`},
		{parent: `optional: true, max: 1`, asked: `absent: true`, child: `absent: true`},
		{parent: ``, asked: `optional: true`, refused: "x"},
		{parent: ``, asked: `absent: true`, refused: "x"},
		{parent: `absent: true`, asked: `optional: true`, refused: "x"},
		{parent: `absent: true`, asked: `max: 1`, refused: "x"},
	} {
		child, err := ceiling(t, withRule(c.parent)).Root(request(t, withRule(c.asked)))
		switch field := refusal(t, err, ErrWider); {
		case c.refused != "":
			if !strings.HasPrefix(field, "tools.v/t.args.x") || !strings.HasSuffix(field, "."+c.refused) {
				t.Errorf("%+v: refused at %q", c, field)
			}
		case marshal(t, child) != marshal(t, ceiling(t, withRule(c.child))):
			t.Errorf("%+v: got %s, %v", c, marshal(t, child), err)
		}
	}
}

const lead = `
audience: [v, w]
scope: [a, b]
tier: write
depth: 2
ttl: 1h
tools:
  v/*: {}
  v/pay: {args: {n: {max: 5}}, cost: {usd: n}, approvals: 1}
  w/get: {}
budget: {usd: 10}`

func TestNarrowRefusesWiderRequests(t *testing.T) {
	for asked, want := range map[string]string{
		`audience: [v, x]`:                     "audience",
		`scope: [A]`:                           "scope",
		`tier: critical`:                       "tier",
		`depth: 2`:                             "depth",
		`tools: [w/*]`:                         "tools.w/*",
		`tools: [w/get*]`:                      "tools.w/get*",
		`tools: {v/*: {args: {n: {max: 6}}}}`:  "tools.v/pay.args.n.max",
		`tools: {v/pay: {other_args: allow}}`:  "tools.v/pay.other_args",
		`tools: {v/pay: {approvals: 0}}`:       "tools.v/pay.approvals",
		`tools: {v/pay: {cost: {usd: 0}}}`:     "tools.v/pay.cost.usd",
		`budget: {usd: 10.000000000000000001}`: "budget.usd",
		`period: 1h`:                           "period",
	} {
		if _, err := ceiling(t, lead).Narrow(request(t, asked)); refusal(t, err, ErrWider) != want {
			t.Errorf("%s: got %#v, want field %s", asked, err, want)
		}
	}
}

func TestNarrowInherits(t *testing.T) {
	child, err := ceiling(t, lead).Narrow(request(t, `{scope: [], ttl: 2h, tools: {v/p*: {cost: {}}}, budget: {calls: 3}}`))
	const want = `{"audience":["v","w"],"scope":[],"tier":"write","depth":1,"ttl":3600,"tools":{"v/p*":{},` +
		`"v/pay":{"args":{"n":{"max":5}},"cost":{"usd":"n"},"approvals":1}},"budget":{"calls":3,"usd":10}}`
	if got := marshal(t, child); err != nil || got != want {
		t.Fatalf("got %s, %v", got, err)
	}
	last, err := child.Narrow(Request{})
	if err != nil || last.Depth() != 0 {
		t.Fatalf("got depth %d, %v", last.Depth(), err)
	}
	if _, err := last.Narrow(Request{}); refusal(t, err, ErrWider) != "depth" {
		t.Errorf("at depth 0: %v", err)
	}
	if _, err := last.Root(Request{}); err != nil {
		t.Errorf("a root at depth 0: %v", err)
	}
}

func TestNarrowBoundsItsResult(t *testing.T) {
	var ids []string
	for i := range maxEntries {
		ids = append(ids, fmt.Sprint("v/", i))
	}
	parent := ceiling(t, "tools: [v/*,"+strings.Join(ids[1:], ",")+"]")
	_, err := parent.Narrow(request(t, "tools: {v/*: {args: {x: {prefix: "+strings.Repeat("a", 100_000)+"}}}}"))
	if err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("one pattern repeated under every tool: %v", err)
	}
}

func TestRequestBuilders(t *testing.T) {
	r := request(t, `{tier: read, tools: {v/*: {args: {}}, w/x: {}}}`).
		WithAudience("w", "v").WithScope().WithTools("v/a").WithTier(0).WithDepth(0).WithTTL(1500 * time.Millisecond).
		MapAudience(func(name string) string { return "https://" + name })
	const want = `{"audience":["https://v","https://w"],"scope":[],"tier":"read","depth":0,"ttl":1,"tools":{"v/a":{"args":{}}}}`
	if got := marshal(t, r); got != want {
		t.Errorf("got %s", got)
	}
	if got := marshal(t, Request{}.MapAudience(strings.ToUpper)); got != "{}" {
		t.Errorf("the zero Request is %s", got)
	}
	unparsed, _ := Parse([]byte("scope: ["))
	var zero Request
	for i, bad := range []Request{
		zero.WithAudience("Files"), zero.WithScope("a b"), zero.WithTools("read"), zero.WithTier(9),
		zero.WithDepth(-1), zero.WithTTL(0), zero.WithTTL(91 * day).WithScope("a"), unparsed,
	} {
		_, errMarshal := bad.MarshalJSON()
		_, errCeiling := bad.Ceiling()
		_, errNarrow := ceiling(t, lead).Narrow(bad)
		_, errIntersect := ceiling(t, lead).Intersect(bad)
		if slices.Contains([]error{errMarshal, errCeiling, errNarrow, errIntersect}, nil) {
			t.Errorf("bad request %d was accepted", i)
		}
	}
}

func TestIntersect(t *testing.T) {
	const pay = `v/pay: {args: {n: {max: 2, optional: false}}, cost: {usd: n}, approvals: 1}`
	for _, c := range []struct {
		perms         []string
		want, refused string // want is a request for the same root
	}{
		{perms: []string{`{}`}, want: `{}`},
		{perms: []string{`{scope: [a, z], tier: critical, depth: 9, budget: {usd: 99, calls: 1}}`}, want: `{scope: a, budget: {calls: 1}}`},
		{perms: []string{`scope: a`, `scope: b`}, want: `{}`},
		{perms: []string{`{scope: a, tier: read}`, `{}`}, want: `{}`},
		{perms: []string{`{scope: a, tools: v/x}`, `{scope: b, tools: w/*}`}, want: `tools: [v/x, w/get]`},
		{perms: []string{`{tools: v/x, tier: read}`, `tools: w/*`}, want: `{tools: [v/x, w/get], tier: read}`},
		{perms: []string{`scope: a`, `tools: v/x`}, want: `{scope: a, tools: v/x}`},
		{perms: []string{`{audience: v, tools: v/x}`, `{audience: w, tools: w/*}`}, want: `tools: [v/x, w/get]`},
		{perms: []string{`tools: {v/pay: {args: {n: {max: 2}}}}`}, want: `tools: {` + pay + `}`},
		{perms: []string{`tools: {v/*: {args: {m: {}}}, w/get: {}}`}, want: `tools: w/get`},
		{perms: []string{`{audience: v, scope: a}`, `{audience: w, scope: b}`}, refused: "audience"},
		{perms: []string{`{scope: z, tools: []}`}, refused: "scope"},
		{refused: "scope"},
	} {
		var perms []Request
		for _, text := range c.perms {
			perms = append(perms, request(t, text))
		}
		got, err := ceiling(t, lead).Intersect(perms...)
		if refusal(t, err, ErrWider) != c.refused {
			t.Errorf("%q: %v", c.perms, err)
		} else if err == nil {
			want, err := ceiling(t, lead).Root(request(t, c.want))
			if err != nil || got.Within(want) != nil || want.Within(got) != nil {
				t.Errorf("%q: got %s, want %s, %v", c.perms, marshal(t, got), marshal(t, want), err)
			}
		}
	}
}

func TestNarrowStopsWorkingAtTheSizeLimit(t *testing.T) {
	var ids, args []string
	for i := range maxEntries - 1 {
		ids, args = append(ids, fmt.Sprint("v/", i)), append(args, fmt.Sprintf("a%d: {one_of: [1]}", i))
	}
	parent := ceiling(t, "tools: {v/*: {}, "+strings.Join(ids, ": {other_args: allow}, ")+": {}}")
	asked := request(t, "tools: {v/*: {args: {"+strings.Join(args, ",")+"}}}")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := parent.Narrow(asked)
	runtime.ReadMemStats(&after)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || used > 20 {
		t.Errorf("got %v, after %d MiB", err, used)
	}
}
