package grant

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
)

const (
	scenarios        = 2000
	callsPerScenario = 30
	// widened starts the failure that a mutant must cause.
	widened = "a widening:"
)

// A tally counts how much of what was generated got through, since a law about
// allowed calls holds trivially if none is.
type tally struct{ tried, derived, calls, allowed int }

func (c tally) requireHealthy(t *testing.T) {
	t.Helper()
	t.Logf("%d of %d grants accepted; they allowed %d of %d calls", c.derived, c.tried, c.allowed, c.calls)
	if c.derived*5 < c.tried || c.allowed*12 < c.calls {
		t.Error("too few were accepted for the test to mean much")
	}
}

// compare looks for a way in which child is wider than parent, without using Within.
func (c *tally) compare(child, parent Grant, calls []Call) error {
	c.derived++
	if child.Depth() > parent.Depth() || child.TTL() > parent.TTL() || len(common(child.Audience(), parent.Audience())) < len(child.Audience()) {
		return errors.New("more depth, time or audiences")
	}
	for name, held := range parent.Budget() {
		if own, found := child.Budget()[name]; !found || decimal.RequireFromString(own).GreaterThan(decimal.RequireFromString(held)) {
			return errors.New("more budget")
		}
	}
	for _, call := range calls {
		demand, err := child.Demand(call)
		if c.calls++; err != nil {
			continue
		}
		c.allowed++
		held, err := parent.Demand(call)
		if err != nil {
			return fmt.Errorf("%s %s is allowed, but for the parent: %w", call.Tool, call.Args, err)
		}
		if demand < held || demand > 0 && !child.Supervised() {
			return fmt.Errorf("%s %s demands %s, and of the parent %s", call.Tool, call.Args, demand, held)
		}
		if who := strangers(child, parent, call.Tool); len(who) > 0 && (held > 0 || parent.Approvers(call.Tool) != nil) {
			return fmt.Errorf("%s %s may be approved by %s, but not for the parent", call.Tool, call.Args, who)
		}
		paid, approvals, _ := child.Charge(call)
		owed, needed, _ := parent.Charge(call)
		if approvals < needed || !maps.Equal(overlay(paid, owed), paid) {
			return fmt.Errorf("%s is cheaper than for the parent", call.Tool)
		}
		if err := compareOnward(child, parent, call.Tool, calls); err != nil {
			return fmt.Errorf("onward of %s: %w", call.Tool, err)
		}
	}
	return nil
}

// strangers returns who may answer for a tool under child, and not under parent.
func strangers(child, parent Grant, tool string) []string {
	answerers := func(g Grant) []string {
		if named := g.Approvers(tool); named != nil {
			return named
		}
		return []string{"operators", "the person at the host"}
	}
	return slices.DeleteFunc(answerers(child), func(who string) bool { return slices.Contains(answerers(parent), who) })
}

// compareOnward looks for a call that a tool can make for child, and not for parent.
func compareOnward(child, parent Grant, tool string, calls []Call) error {
	asked, has := child.Onward(tool)
	if !has || child.Depth() == 0 {
		return nil
	}
	hop, err := child.Narrow(asked)
	if err != nil {
		return err
	}
	own, _ := child.Entry(tool)
	held, _ := parent.Entry(tool)
	if own.OnwardTTL > held.OnwardTTL || hop.TTL() > cmp.Or(held.OnwardTTL, 5*time.Minute) {
		return errors.New("it lasts longer")
	}
	for _, call := range calls {
		lists := func(item string) bool { matches, _ := path.Match(item, call.Tool); return matches }
		mayCall := child.Allows(call) == nil && slices.ContainsFunc(own.Onward, lists)
		switch allowed := hop.Allows(call) == nil; {
		case call.Tool == "":
		case allowed != mayCall:
			return fmt.Errorf("%s %s is allowed: %t, and should be: %t", call.Tool, call.Args, allowed, mayCall)
		case allowed && !slices.ContainsFunc(held.Onward, lists):
			return fmt.Errorf("%s is not listed for the parent", call.Tool)
		}
	}
	return nil
}

func (g generator) calls() []Call {
	calls := make([]Call, callsPerScenario)
	for i := range calls {
		calls[i] = g.call()
	}
	return calls
}

// findWidening narrows random chains until a child is wider than its parent.
func findWidening(t *testing.T, seeds uint64) (c tally, _ error) {
	for seed := range seeds {
		g := newGenerator(seed)
		parent, calls := ceiling(t, g.grant(85)), g.calls()
		for range 4 {
			c.tried++
			asked := g.grant(8)
			child, err := parent.Narrow(request(t, asked))
			if refusal(t, err, ErrWider) != "" {
				continue
			}
			if err := c.compare(child, parent, calls); err != nil {
				return c, fmt.Errorf("seed %d: %w\nparent %s\nasked  %s\nchild  %s", seed, err, marshal(t, parent), asked, marshal(t, child))
			}
			parent = child
		}
	}
	return c, nil
}

func TestAChildAllowsNothingThatItsParentDenies(t *testing.T) {
	c, err := findWidening(t, scenarios)
	if err != nil {
		t.Fatal(widened, err)
	}
	c.requireHealthy(t)
}

// Each keyword in turn lets a child replace the parent's operands with any others.
func TestTheSearchFindsABrokenNarrowingRule(t *testing.T) {
	for _, name := range sortedKeys(keywords) {
		t.Run(name, func(t *testing.T) {
			k, sound := keywords[name], *keywords[name]
			t.Cleanup(func() { *k = sound })
			k.covers = func(_, _ any) bool { return true }
			k.shape = min(k.shape, anyOf)
			find := findWidening
			if name == "equals" || name == "one_of" {
				find = findFalseWithin // Narrow also tries listed values on the parent
			}
			if _, err := find(t, 4*scenarios); err == nil {
				t.Error("no widening was found")
			}
		})
	}
}

// findFalseWithin compares grants that were written apart.
func findFalseWithin(t *testing.T, seeds uint64) (c tally, _ error) {
	for seed := range seeds {
		g := newGenerator(seed)
		calls := g.calls()
		var grants []Grant
		for range 3 {
			grants = append(grants, ceiling(t, `{"tools":{"v/*":`+g.tool()+`}}`))
		}
		grants = append(grants, ceiling(t, g.grant(8)))
		for i, a := range grants {
			for _, b := range slices.Delete(slices.Clone(grants), i, i+1) {
				if c.tried++; a.Within(b) != nil {
					continue
				}
				if err := c.compare(a, b, calls); err != nil {
					return c, fmt.Errorf("seed %d: %w\n%s\nis not within\n%s", seed, err, marshal(t, a), marshal(t, b))
				}
			}
		}
	}
	return c, nil
}

func TestWithinIsNeverWrong(t *testing.T) {
	c, err := findFalseWithin(t, scenarios)
	if err != nil {
		t.Fatal(widened, err)
	}
	c.requireHealthy(t)
}

func TestIntersectAllowsOnlyWhatTheGrantAndAPermissionDo(t *testing.T) {
	t.Run("first", func(t *testing.T) { testIntersect(t, Grant.Intersect) })
	t.Run("exact", func(t *testing.T) { testIntersect(t, Grant.IntersectExact) })
}

var onwardKeys = regexp.MustCompile(`,?"onward":\[[^]]*\]|,?"onward_ttl":\d+`)

func testIntersect(t *testing.T, intersect func(Grant, ...Request) (Grant, error)) {
	everything := ceiling(t, `{audience: [v, w], scope: [a, b], tools: [v/*, w/*], depth: 16}`)
	var c tally
	for seed := range uint64(scenarios / 2) {
		g := newGenerator(seed)
		parent, calls := ceiling(t, g.grant(85)), g.calls()
		var perms []Request
		var alone []Grant
		for range 1 + g.IntN(3) {
			perm := request(t, g.grant(30))
			// A permission that is silent on onward leaves it open, which no grant can say.
			held, err := everything.Root(request(t, onwardKeys.ReplaceAllString(marshal(t, perm), "")))
			if err != nil {
				t.Fatal(err)
			}
			perms, alone = append(perms, perm), append(alone, held)
		}
		c.tried++
		root, err := intersect(parent, perms...)
		if field := refusal(t, err, ErrWider); field == "audience" || field == "scope" {
			continue
		}
		if err := errors.Join(err, c.compare(root, parent, calls)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, call := range calls {
			for _, at := range root.Audience() {
				reaches := call.Tool == "" || verifierOf(call.Tool) == at
				demand, err := root.Demand(call)
				if reaches && err == nil && !slices.ContainsFunc(alone, func(p Grant) bool {
					held, err := p.Demand(call)
					return has(p.Audience(), at) && err == nil && held <= demand && (held == 0 || len(strangers(root, p, call.Tool)) == 0)
				}) {
					t.Fatalf("seed %d: no permission allows %v %s %s at %s", seed, call.Scope, call.Tool, call.Args, at)
				}
			}
		}
	}
	c.requireHealthy(t)
}
