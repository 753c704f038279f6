package grant

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func withTool(entry string) string { return "tools: {v/t: {" + entry + "}}" }

// asked says who must do what for a call with this x, or "denied".
func asked(g Grant, x string) string {
	switch demand, err := g.Demand(callWith(x)); {
	case err != nil:
		return "denied"
	case demand == 0:
		return "free"
	default:
		return fmt.Sprintf("%s by %s", demand, g.Approvers("v/t"))
	}
}

const smallIsFree = "cases: [{args: {x: {max: 1}}}, {approvals: 1}]"

func TestApproversAreReadAsASet(t *testing.T) {
	for written, want := range map[string]string{
		`subject`:                               `["subject"]`,
		`group:finance`:                         `["group:finance"]`,
		`[subject, group:Équipe Paie, subject]`: `["group:Équipe Paie","subject"]`,
		`["group:cn=a,dc=b", operators]`:        `["group:cn=a,dc=b","operators"]`,
	} {
		if got := marshal(t, request(t, withTool("approvers: "+written))); got != `{"tools":{"v/t":{"approvers":`+want+`}}}` {
			t.Errorf("%s: %s", written, got)
		}
	}
}

func TestAMistakeInApproversIsNamed(t *testing.T) {
	many := make([]string, maxApprovers+1)
	for i := range many {
		many[i] = fmt.Sprint("group:", i)
	}
	for entry, want := range map[string]string{
		`approvers: [Subject]`:            "did you mean subject?",
		`approvers: operator`:             "did you mean operators?",
		`approvers: [Group:Ops]`:          "did you mean group:Ops?",
		`approvers: [finance]`:            "write operators, subject or group:NAME",
		`approvers: ["group:"]`:           "is not an approver",
		`approvers: ["subject "]`:         "stray space",
		`approvers: ["group: ops"]`:       "stray space",
		`approvers: ["group:a\u200bb"]`:   "invisible",
		`approvers: [group: ops]`:         "no space after the colon",
		`approvers: ["group:*"]`:          "no patterns",
		`approvers: "subject, operators"`: "one item or several",
		`approvers: []`:                   "names nobody",
		`approvers: null`:                 "names nobody",
		`approvers: [2]`:                  "expected a string",
		`approver: subject`:               "did you mean approvers?",
		`cases: [{approvers: subject}]`:   "belongs to the tool",

		`approvers: [` + strings.Join(many, ", ") + `]`:            "more than 16",
		`approvers: group:` + strings.Repeat("a", maxGroupBytes+1): "longer than 256",
	} {
		_, err := Parse([]byte(withTool(entry)))
		if e, ok := errors.AsType[*Error](err); !ok || !strings.Contains(e.Message+" "+e.Hint, want) {
			t.Errorf("%.60s: %#v, want %q", entry, err, want)
		}
	}
}

func TestAChildPicksItsApprovers(t *testing.T) {
	const refused = "tools.v/t.approvers"
	for _, c := range []struct{ parent, child, want string }{
		{"approvals: 1, approvers: [subject, group:a]", "approvals: 2", "2 approvals by group:a, subject"},
		{"approvals: 1, approvers: [subject, group:a]", "approvers: subject", "1 approval by subject"},
		{"approvals: 1, approvers: [subject]", "approvers: [subject, operators]", refused},
		{"approvals: 1, approvers: [group:a]", "approvers: group:A", refused},
		{"approvals: 1", "approvers: subject", refused},
		{"confirm: true", "approvers: subject", refused},
		{"confirm: true", "", "confirm by operators"},
		{"confirm: true", "approvers: operators", "1 approval by operators"},
		{"", "confirm: true, approvers: subject", "1 approval by subject"},
		{"approvers: group:a", "approvals: 1, approvers: subject", refused},
		{smallIsFree, "approvers: subject", refused},
		{smallIsFree, "approvers: subject, cases: [{args: {x: {max: 1}}, approvals: 1}]", "1 approval by subject"},
	} {
		child, err := ceiling(t, withTool(c.parent)).Narrow(request(t, withTool(c.child)))
		got := refusal(t, err, ErrWider)
		if err == nil {
			got = asked(child, "1")
		}
		if got != c.want {
			t.Errorf("{%s} under {%s}: %s, want %s", c.child, c.parent, got, c.want)
		}
	}
}

func TestAPatternCannotReplaceTheApproversBeneathIt(t *testing.T) {
	parent := ceiling(t, "tools: {v/*: {}, v/t: {approvals: 1}}")
	_, err := parent.Narrow(request(t, "tools: {v/*: {approvals: 1, approvers: subject}}"))
	if got := refusal(t, err, ErrWider); got != "tools.v/t.approvers" {
		t.Errorf("refused for %q", got)
	}
	child, err := parent.Narrow(request(t, "tools: {v/*: {approvals: 1, approvers: subject}, v/t: {}}"))
	if err != nil || child.Approvers("v/t") != nil || child.Approvers("v/other").String() != "subject" {
		t.Errorf("%v: %s", err, marshal(t, child))
	}
}

// The hook fills in `reads`, so the parent's first case would not hold for every call of the child's.
func TestACaseThatAHookWouldAskAboutKeepsItsApprovers(t *testing.T) {
	parent := ceiling(t, "tools: {host/Bash: {cases: [{args: {command: {}, reads: {max_length: 0, optional: true}}}, {approvals: 1}]}}")
	_, err := parent.Narrow(request(t, "tools: {host/Bash: {approvers: subject, cases: [{args: {command: {}}, approvals: 1}]}}"))
	if got := refusal(t, err, ErrWider); got != "tools.host/Bash.approvers" {
		t.Errorf("refused for %q", got)
	}
}

func TestAnOnwardHopKeepsItsApprovers(t *testing.T) {
	g := ceiling(t, "tools: {w/a: {onward: [v/t]}, v/*: {approvals: 1, approvers: subject}}")
	onward, _ := g.Onward("w/a")
	if hop, err := g.Narrow(onward); err != nil || asked(hop, "1") != "1 approval by subject" {
		t.Errorf("%v: %s", err, marshal(t, hop))
	}
}

func TestACeilingAndPermissionsAgreeOnApprovers(t *testing.T) {
	const five, nine = "args: {x: {equals: 5}}, approvals: 1, ", "args: {x: {equals: 9}}, approvals: 1, "
	for _, c := range []struct {
		ceiling string
		perms   []string
		want    string // for 1, 5 and 9
	}{
		{smallIsFree + ", approvers: subject", []string{""}, "free; 1 approval by subject; 1 approval by subject"},
		{smallIsFree + ", approvers: [subject, group:a]", []string{"approvers: group:a"}, "free; 1 approval by group:a; 1 approval by group:a"},
		{smallIsFree, []string{"approvers: subject"}, "free; denied; denied"},
		{"", []string{five + "approvers: subject"}, "denied; 1 approval by subject; denied"},
		{"approvers: [subject, operators]", []string{five}, "denied; 1 approval by operators; denied"},
		{"approvals: 1, approvers: subject", []string{five}, "denied; denied; denied"},
		{"", []string{"args: {x: {max: 1}}", five + "approvers: subject"}, "free; 1 approval by subject; denied"},
		{"", []string{five + "approvers: subject", nine + "approvers: [subject, group:a]"}, "denied; 1 approval by subject; 1 approval by subject"},
		{"", []string{five + "approvers: subject", smallIsFree}, "free; 1 approval by subject; denied"},
	} {
		var perms []Request
		for _, perm := range c.perms {
			perms = append(perms, request(t, withTool(perm)))
		}
		g, err := ceiling(t, "tools: {v/*: {}, v/t: {"+c.ceiling+"}}\nscope: a").IntersectExact(perms...)
		if got := asked(g, "1") + "; " + asked(g, "5") + "; " + asked(g, "9"); err != nil || got != c.want {
			t.Errorf("{%s} with %q: %s, %v; want %s", c.ceiling, c.perms, got, err, c.want)
		}
	}
}

func TestARootThatLacksOnlyApproversSaysSo(t *testing.T) {
	g := ceiling(t, "tools: {v/t: {approvals: 1}}")
	for perm, named := range map[string]bool{"v/t: {approvers: subject}": true, "v/u: {approvers: subject}": false, "v/t: {cases: []}": false} {
		_, err := g.Intersect(request(t, "tools: {"+perm+"}"))
		if refusal, ok := errors.AsType[*Error](err); !ok || strings.Contains(refusal.Hint, "share no approver for v/t") != named {
			t.Errorf("with %s: %v", perm, err)
		}
	}
}

// A released verifier refuses the key, so it must not appear by itself.
func TestNobodyAddsApprovers(t *testing.T) {
	for seed := range uint64(300) {
		g := newGenerator(seed)
		g.people, g.demanding = nil, 40
		parent := ceiling(t, g.grant(85))
		child, _ := parent.Narrow(request(t, g.grant(8)))
		root, _ := parent.IntersectExact(request(t, g.grant(8)), request(t, g.grant(8)))
		if text := marshal(t, child) + marshal(t, root); strings.Contains(text, "approvers") {
			t.Fatalf("seed %d: %s", seed, text)
		}
	}
}

func TestApproversWhoAreNotAskedGetAWarning(t *testing.T) {
	var fields []string
	for _, w := range ceiling(t, `tools:
  v/*: {approvals: 1, approvers: subject}
  v/a*: {approvals: 2}
  v/b: {confirm: true}
  v/c: {approvers: subject}
  v/d: {approvals: 1, approvers: operators}
  v/e: {}
  w/*: {approvals: 1}`).Warnings() {
		fields = append(fields, w.Field)
	}
	if want := []string{"tools.v/a*.approvers", "tools.v/b.approvers", "tools.v/c.approvers"}; !slices.Equal(fields, want) {
		t.Errorf("got %q, want %q", fields, want)
	}
}
