package grant

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// A Call is what an endpoint needs of a grant: scopes, a tool, or both.
type Call struct {
	// Scope lists scopes that must all be held.
	Scope []string
	// Tool is "VERIFIER/TOOL", or empty when the endpoint needs only scopes.
	Tool string
	// Tier is how risky the call is. Unstated, it is Critical for a tool and is
	// not checked otherwise.
	Tier Tier
	// Args is the tool's arguments: a JSON object, or empty. Hand the tool these
	// same bytes.
	Args []byte
	// Resolve, if set, returns the absolute path that path leads to once links
	// are followed, even if its last parts do not exist yet. It may be given a
	// relative path, and should fail unless it knows the tool's base for it.
	// An error denies the call.
	Resolve func(path string) (string, error)
	// Unread names the arguments, with spaces between, in which a null stands for
	// input that could not be read, such as an upload. Such a null passes only
	// where the grant sets no limit, whatever `nullable` says.
	Unread string
}

// Allows returns nil if g allows the call, and otherwise an [*Error] that wraps
// [ErrDenied]. Audience, lifetime, budgets and the [Demand] are the caller's to enforce.
func (g Grant) Allows(c Call) error {
	_, err := g.Demand(c)
	return err
}

// Demand is [Grant.Allows], and also returns what people must do before the call
// runs. Of the cases that hold, the least demanding counts. It is never [Confirm]
// for a tool that names its [Approvers].
func (g Grant) Demand(c Call) (Demand, error) {
	if len(c.Scope) == 0 && c.Tool == "" {
		return 0, problem("the call names neither a scope nor a tool").
			hint("the endpoint must state what it needs").as(ErrDenied, "scope")
	}
	for _, scope := range c.Scope {
		if !has(g.terms.scope, scope) {
			return 0, problem("scope %s is not granted", quote(scope)).
				hint("the grant holds %s", listing(g.terms.scope)).as(ErrDenied, "scope")
		}
	}
	if c.Tool == "" {
		return 0, public(g.checkTier(c.Tier))
	}
	key, t, err := g.tool(c.Tool)
	if err != nil {
		return 0, err
	}
	if err := g.checkTier(cmp.Or(c.Tier, Critical)); err != nil {
		return 0, err
	}
	args, err := c.arguments()
	if err == nil {
		err = t.args.check(args)
	}
	if err != nil {
		return 0, deniedArgument(key, err)
	}
	_, demand, err := t.price(args)
	return demand, deniedArgument(key, err)
}

// Offers reports whether g holds the tool and reaches its tier, whatever the
// arguments. It is for filtering lists of tools, not for deciding calls.
func (g Grant) Offers(tool string, tier Tier) bool {
	t, found := g.terms.tools.best(tool)
	return found && !t.isExcluded() && cmp.Or(tier, Critical) <= g.terms.tier
}

// Charge returns what the call costs, as exact decimals by budget and without
// the one unit of "calls", and how many people must approve it: one for
// [Confirm]. It does not replace [Grant.Allows]. An error wraps [ErrDenied].
func (g Grant) Charge(c Call) (amounts map[string]string, approvals int, err error) {
	if c.Tool == "" {
		return nil, 0, nil
	}
	key, t, denial := g.tool(c.Tool)
	if denial != nil {
		return nil, 0, denial
	}
	args, denial := c.arguments()
	if denial != nil {
		return nil, 0, deniedArgument(key, denial)
	}
	amounts, demand, denial := t.price(args)
	return amounts, demand.Approvals(), deniedArgument(key, denial)
}

// tool returns the entry that applies to id, and its key.
func (g Grant) tool(id string) (string, tool, *Error) {
	key, found := g.terms.tools.bestKey(id)
	t := g.terms.tools[key]
	switch {
	case !found:
		return key, t, problem("tool %s is not granted", quote(id)).
			hint("the grant holds %s", listing(g.terms.tools.heldBeside(id))).as(ErrDenied, "tool")
	case t.isExcluded():
		return key, t, problem("tool %s is not granted", quote(id)).
			hint("the grant excludes %s, whatever the arguments", key).by("cases").under("tools", key).as(ErrDenied, "tool")
	}
	return key, t, nil
}

func (g Grant) checkTier(tier Tier) *Error {
	if tier > g.terms.tier {
		return problem("tier %s is not granted", tier).
			hint("the grant reaches tier %s", cmp.Or(g.terms.tier.String(), "none")).as(ErrDenied, "tier")
	}
	return nil
}

func (c Call) arguments() (value, *Error) {
	v := value{json: bytes.Trim(c.Args, " \t\r\n"), resolve: c.Resolve, unread: c.Unread, work: new(work)}
	switch {
	case len(v.json) == 0:
		v.json = []byte("{}")
		return v, nil
	case len(v.json) > maxArgsBytes:
		return v, problem("are larger than %d bytes", maxArgsBytes)
	}
	if err := strictjson.Check(c.Args); err != nil {
		return v, problem("are refused: %v", err).hint("send JSON that every parser reads the same way")
	}
	if v.kind() != mappingKind {
		return v, problem("are not a JSON object")
	}
	return v, nil
}

// price returns what a call takes from budgets and from people.
func (t tool) price(args value) (amounts map[string]string, demand Demand, err *Error) {
	if demand, err = t.leastDemand(args); err == nil {
		amounts, err = t.charge(args)
	}
	if err != nil {
		return nil, 0, err
	}
	if demand == Confirm && t.approvers != nil {
		demand = Approvals(1) // a host cannot tell whether its user is one of them
	}
	return amounts, demand, nil
}

func (t tool) charge(args value) (map[string]string, *Error) {
	if len(t.cost) == 0 {
		return nil, nil
	}
	amounts := make(map[string]string, len(t.cost))
	for _, budget := range sortedKeys(t.cost) {
		p := t.cost[budget]
		amount, err := p.of(args)
		if err != nil {
			return nil, err.hint("it is charged to the budget %s", budget).by("cost").in(p.argument)
		}
		amounts[budget] = amount
	}
	return amounts, nil
}

func (p price) of(v value) (string, *Error) {
	if p.argument == "" {
		return p.fixed, nil
	}
	for name := range strings.SplitSeq(p.argument, ".") {
		if err := v.work.spend(len(v.json) / 2); err != nil { // finding a member reads those before it
			return "", err
		}
		var found bool
		if v, found = v.member(name); !found {
			return "", problem("is missing")
		}
	}
	amount, err := v.number()
	if err == nil && amount.IsNegative() {
		err = problem("is negative")
	}
	return amount.String(), err
}

func (v value) member(name string) (value, bool) {
	if v.kind() == mappingKind {
		for candidate, child := range v.children() {
			if candidate == name {
				return child, true
			}
		}
	}
	return value{}, false
}
