package grant

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shopspring/decimal"
)

// Intersect returns what g and a user's permissions both allow. A field that a
// permission leaves out does not restrict. It spends no depth.
//
// Permissions add up as roles do: the user holds each scope and each tool that
// one of them gives. Nothing else carries over from one to another. Where one
// grant cannot say that exactly, the result is narrower: the lowest tier, depth,
// ttl and budget apply, and of two unrelated limits on one tool, the first.
//
// An approval must come from someone whom both accept, and a permission that demands
// one and names no [Approvers] means operators. If that is nobody, the call is left out.
//
// The error wraps [ErrWider] if nothing is left, or if the permissions give
// different rights at different audiences.
func (g Grant) Intersect(perms ...Request) (Grant, error) {
	return g.intersect(perms, func(_ string, first, _ tool) tool { return first })
}

// IntersectExact is [Grant.Intersect], except that unrelated limits on one tool
// add up as its `cases`, which a verifier from before that key refuses.
func (g Grant) IntersectExact(perms ...Request) (Grant, error) {
	return g.intersect(perms, g.eitherAsCases)
}

// An either returns one entry for two of a tool, of which neither contains the other.
type either func(id string, first, second tool) tool

// eitherAsCases keeps g's own limits on the tool, so that the result is within g.
// A cost belongs to the tool, so it has both's; if they disagree, the first applies.
// So do approvers: the second's demands count only if it accepts the first's approvers.
func (g Grant) eitherAsCases(id string, first, second tool) tool {
	sum, _ := g.terms.tools.best(id)
	sum.cost = overlay(second.cost, first.cost)
	if !maps.Equal(sum.cost, overlay(first.cost, second.cost)) {
		return first
	}
	sum.onward = first.onward.meet(second.onward) // it holds for the cases of both
	if sum.approvers = first.approvers; !first.demands() {
		sum.approvers = second.approvers
	} else if !first.approvers.within(second.approvers) {
		second = second.unattended()
	}
	sum.cases, sum.hasCases = slices.Concat(first.asCases(), second.asCases()), true
	return sum
}

func (g Grant) intersect(perms []Request, sumOf either) (Grant, error) {
	var shares []share
	for _, perm := range perms {
		if err := perm.err(); err != nil {
			return Grant{}, err
		}
		s := g.share(perm)
		if s.isEmpty() || slices.ContainsFunc(shares, s.within) {
			continue
		}
		shares = append(slices.DeleteFunc(shares, func(earlier share) bool { return earlier.within(s) }), s)
	}
	if len(shares) == 0 {
		return Grant{}, g.nothingInCommon(perms).as(ErrWider, "scope")
	}
	sum := shares[0]
	for _, s := range shares[1:] {
		if !sum.sharesAudienceWith(s) {
			return Grant{}, problem("the user's permissions give different rights at different audiences, which one grant cannot hold").
				hint("give the permissions the same audience, or none").as(ErrWider, "audience")
		}
		sum = sum.add(s, sumOf)
	}
	return g.derive(sum.terms)
}

func (g Grant) nothingInCommon(perms []Request) *Error {
	err := problem("the user's permissions and the grant have nothing in common")
	for _, perm := range perms {
		if lost := g.terms.tools.lostForApprovers(perm.terms.tools); len(lost) > 0 {
			return err.hint("they share no approver for %s; name the same approvers in both", listing(lost))
		}
	}
	return err.hint("the grant holds scopes: %s; tools: %s", listing(g.terms.scope), listing(g.terms.tools.held()))
}

// A share is the part of a grant that one permission allows.
type share Request

func (g Grant) share(perm Request) share {
	t, p := g.terms, perm.terms
	if perm.hasAudience {
		t.audience = common(t.audience, p.audience)
	}
	if perm.hasScope {
		t.scope = common(t.scope, p.scope)
	}
	if perm.hasTools {
		t.tools = t.tools.meet(p.tools)
	}
	if !perm.hasDepth {
		p.depth = t.depth
	}
	p.tier, p.ttl = cmp.Or(p.tier, t.tier), cmp.Or(p.ttl, t.ttl)
	return share{terms: t.cappedBy(p), hasScope: perm.hasScope, hasTools: perm.hasTools}
}

func (s share) isEmpty() bool {
	return len(s.terms.audience) == 0 || len(s.terms.scope) == 0 && len(s.terms.tools.held()) == 0
}

func (s share) within(other share) bool { return Grant{s.terms}.Within(Grant{other.terms}) == nil }

// sharesAudienceWith reports whether pooling the audiences keeps every right
// away from the verifiers that it was not given for.
func (s share) sharesAudienceWith(other share) bool {
	a, b := s.terms, other.terms
	if slices.Equal(a.audience, b.audience) {
		return true
	}
	sameTools := a.tools.within(b.tools) == nil && b.tools.within(a.tools) == nil
	return slices.Equal(a.scope, b.scope) && (sameTools || a.reachesItsTools() && b.reachesItsTools())
}

func (t terms) reachesItsTools() bool {
	return subset("", mapSet(t.tools.held(), verifierOf), t.audience) == nil
}

// add pools two shares. Silence counts only if both are silent: otherwise "any
// tool, with this scope" and "any scope, with this tool" would add up to everything.
func (s share) add(other share, sumOf either) share {
	t := s.terms.cappedBy(other.terms)
	t.audience = asSet(slices.Concat(t.audience, other.terms.audience))
	switch {
	case s.hasScope == other.hasScope:
		t.scope = asSet(slices.Concat(t.scope, other.terms.scope))
	case other.hasScope:
		t.scope = other.terms.scope
	}
	switch {
	case s.hasTools == other.hasTools:
		t.tools = t.tools.join(other.terms.tools, sumOf)
	case other.hasTools:
		t.tools = other.terms.tools
	}
	return share{terms: t, hasScope: s.hasScope || other.hasScope, hasTools: s.hasTools || other.hasTools}
}

// join gives each tool the entry that allows all that the other does, if one does.
func (s toolSet) join(other toolSet, sumOf either) toolSet {
	sum := toolSet{}
	for id := range overlay(s, other) {
		ours, held := s.best(id)
		switch theirs, found := other.best(id); {
		case !held || found && ours.within(theirs, new(work)) == nil:
			sum[id] = theirs
		case !found || theirs.within(ours, new(work)) == nil:
			sum[id] = ours
		default:
			sum[id] = sumOf(id, ours, theirs)
		}
	}
	return sum
}

// cappedBy returns t with the stricter of each of the two's numbers.
func (t terms) cappedBy(other terms) terms {
	t.tier, t.depth, t.ttl = min(t.tier, other.tier), min(t.depth, other.depth), min(t.ttl, other.ttl)
	if len(other.budget) == 0 {
		return t
	}
	if len(t.budget) == 0 || (Grant{other}).Period() > (Grant{t}).Period() {
		t.period = other.period
	}
	budget := overlay(t.budget, other.budget) // a fresh map
	for name, limit := range t.budget {
		budget[name] = decimal.Min(limit, budget[name])
	}
	t.budget = budget
	return t
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(item string) bool { return !has(b, item) })
}
