package grant

import (
	"slices"
	"strings"
	"testing"
)

const reporter = `
tools:
  a/report: {onward: [b/pay, c/*], onward_ttl: 1h}
  a/plain: {}
  b/pay: {args: {amount: {max: 50}}, approvals: 1}
  b/refund: {}
  c/log*: {}
  c/log_secret: {cases: []}
`

func TestAHopHoldsTheOnwardToolsUnderTheCallersLimits(t *testing.T) {
	g := ceiling(t, reporter+"scope: [s]\nbudget: {calls: 9}")
	asked, _ := g.Onward("a/report")
	hop, err := g.Narrow(asked)
	if err != nil {
		t.Fatal(err)
	}
	want := `{"audience":["b","c"],"scope":["s"],"tier":"critical","depth":2,"ttl":3600,"tools":{` +
		`"b/pay":{"args":{"amount":{"max":50}},"approvals":1},"c/log*":{},"c/log_secret":{"cases":[]}},"budget":{"calls":9}}`
	if got := marshal(t, hop); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, tool := range []string{"a/plain", "a/unknown", ""} {
		if _, has := g.Onward(tool); has {
			t.Errorf("%q has a hop", tool)
		}
	}
}

func TestAChildPicksFromOnward(t *testing.T) {
	for asked, want := range map[string]string{
		`[a/report]`:        `{"a/report":{}}`,
		`[a/report, c/log]`: `{"a/report":{"onward":["c/*"],"onward_ttl":3600},"c/log":{}}`,
		`{a/report: {onward: c/log, onward_ttl: 1m}, c/log: {}}`: `{"a/report":{"onward":["c/log"],"onward_ttl":60},"c/log":{}}`,
		`{a/report: {onward: []}, c/log: {}}`:                    `{"a/report":{},"c/log":{}}`,
		`{a/report: {onward: b/refund}, b/refund: {}}`:           `tools.a/report.onward`,
		`{a/report: {onward: b/*}, b/pay: {}}`:                   `tools.a/report.onward`,
		`{a/plain: {onward: b/pay}, b/pay: {}}`:                  `tools.a/plain.onward`,
		`{a/report: {onward_ttl: 2h}, b/pay: {}}`:                `tools.a/report.onward_ttl`,
	} {
		child, err := ceiling(t, reporter).Narrow(request(t, "tools: "+asked))
		got := refusal(t, err, ErrWider)
		if err == nil {
			_, got, _ = strings.Cut(strings.TrimSuffix(marshal(t, child), "}"), `"tools":`)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", asked, got, want)
		}
	}
}

func TestNoChildMakesAHopOutlastItsCall(t *testing.T) {
	_, err := ceiling(t, `tools: {a/*: {onward: a/x}}`).Narrow(request(t, `tools: {a/*: {onward_ttl: 1s}}`))
	if field := refusal(t, err, ErrWider); field != "tools.a/*.onward_ttl" {
		t.Errorf("got %q, %v", field, err)
	}
}

func TestAPermissionLimitsOnwardOnlyIfItSaysSo(t *testing.T) {
	for perm, want := range map[string]string{
		`[a/report, b/pay, c/log]`:          `{"audience":["b","c"],"ttl":3600,"tools":{"b/pay":{},"c/log":{}}}`,
		`[a/report, c/log]`:                 `{"audience":["c"],"ttl":3600,"tools":{"c/log":{}}}`,
		`[a/report]`:                        ``,
		`{a/report: {onward: []}, b/*: {}}`: ``,
		`{a/report: {onward: b/*, onward_ttl: 9m}, b/*: {}, c/*: {}}`: `{"audience":["b"],"ttl":540,"tools":{"b/pay":{}}}`,
	} {
		root, err := ceiling(t, reporter).Intersect(request(t, "tools: "+perm))
		if err != nil || !root.Offers("a/report", Read) {
			t.Fatalf("%s: the tool is lost: %v", perm, err)
		}
		var got string
		if asked, has := root.Onward("a/report"); has {
			got = marshal(t, asked)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", perm, got, want)
		}
	}
}

func TestOnwardIsRefusedWhereItIsMisspelt(t *testing.T) {
	for entry, want := range map[string]string{
		`{onward: [pay]}`:              "is not a tool id",
		`{onward: true}`:               "tools.a/b.onward: expected",
		`{onward_ttl: soon}`:           "tools.a/b.onward_ttl: expected whole seconds",
		`{cases: [{onward: [b/pay]}]}`: "belongs to the tool",
	} {
		if _, err := Parse([]byte("tools: {a/b: " + entry + "}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestWarningsOfOnwardThatLeadsNowhere(t *testing.T) {
	for text, want := range map[string][]string{
		reporter:                            nil,
		reporter + "depth: 0":               {"an onward call spends one hop of depth, and the grant has none"},
		`tools: {a/b: {onward: [b/*]}}`:     {"the grant does not hold b/*, so it cannot be called onward"},
		`tools: {a/b: {onward_ttl: 1m}}`:    {"the tool has no onward, so this does nothing"},
		`tools: {host/*: {onward: host/x}}`: {"host/x runs in an agent's own process, where no tool can call it"},
	} {
		var got []string
		for _, w := range ceiling(t, text).Warnings() {
			got = append(got, w.Message)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
