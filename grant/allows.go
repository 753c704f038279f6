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
}

// Allows returns nil if g allows the call, and otherwise an [*Error] that wraps
// [ErrDenied]. Audience, lifetime, budgets and approvals are the caller's to enforce.
func (g Grant) Allows(c Call) error {
	if len(c.Scope) == 0 && c.Tool == "" {
		return problem("the call names neither a scope nor a tool").
			hint("the endpoint must state what it needs").as(ErrDenied, "scope")
	}
	for _, scope := range c.Scope {
		if !has(g.terms.scope, scope) {
			return problem("scope %s is not granted", quote(scope)).
				hint("the grant holds %s", listing(g.terms.scope)).as(ErrDenied, "scope")
		}
	}
	if c.Tool == "" {
		return public(g.checkTier(c.Tier))
	}
	t, err := g.tool(c.Tool)
	if err != nil {
		return err
	}
	if err := g.checkTier(cmp.Or(c.Tier, Critical)); err != nil {
		return err
	}
	args, err := c.arguments()
	if err == nil {
		err = t.args.check(args)
	}
	if err == nil {
		_, err = t.charge(args)
	}
	return deniedArgument(err)
}

// Offers reports whether g names the tool and reaches its tier, whatever the
// arguments. It is for filtering lists of tools, not for deciding calls.
func (g Grant) Offers(tool string, tier Tier) bool {
	_, found := g.terms.tools.best(tool)
	return found && cmp.Or(tier, Critical) <= g.terms.tier
}

// Charge returns what the call costs, as exact decimals by budget and without
// the one unit of "calls", and how many people must approve it. It does not
// replace [Grant.Allows]. An error wraps [ErrDenied].
func (g Grant) Charge(c Call) (amounts map[string]string, approvals int, err error) {
	if c.Tool == "" {
		return nil, 0, nil
	}
	t, denial := g.tool(c.Tool)
	if denial != nil {
		return nil, 0, denial
	}
	args, denial := c.arguments()
	if denial == nil {
		amounts, denial = t.charge(args)
	}
	if denial != nil {
		return nil, 0, deniedArgument(denial)
	}
	return amounts, t.approvals, nil
}

func (g Grant) tool(id string) (tool, *Error) {
	t, found := g.terms.tools.best(id)
	if !found {
		return t, problem("tool %s is not granted", quote(id)).
			hint("the grant holds %s", listing(g.Tools())).as(ErrDenied, "tool")
	}
	return t, nil
}

func (g Grant) checkTier(tier Tier) *Error {
	if tier > g.terms.tier {
		return problem("tier %s is not granted", tier).
			hint("the grant reaches tier %s", cmp.Or(g.terms.tier.String(), "none")).as(ErrDenied, "tier")
	}
	return nil
}

func (c Call) arguments() (value, *Error) {
	v := value{json: bytes.Trim(c.Args, " \t\r\n"), resolve: c.Resolve, work: new(work)}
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

func deniedArgument(err *Error) error {
	if err == nil {
		return nil
	}
	subject := "the arguments "
	if err.Field != "" {
		subject = "argument " + quote(err.Field) + " "
	}
	err.Message = subject + err.Message
	return err.as(ErrDenied, "argument")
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
			return nil, err.hint("it is charged to the budget %s", budget).in(p.argument)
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
