package grant

import (
	"cmp"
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
// The error wraps [ErrWider] if nothing is left, or if the permissions give
// different rights at different audiences.
func (g Grant) Intersect(perms ...Request) (Grant, error) {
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
		return Grant{}, problem("the user's permissions and the grant have nothing in common").
			hint("the grant holds scopes: %s; tools: %s", listing(g.terms.scope), listing(g.Tools())).as(ErrWider, "scope")
	}
	sum := shares[0]
	for _, s := range shares[1:] {
		if !sum.sharesAudienceWith(s) {
			return Grant{}, problem("the user's permissions give different rights at different audiences, which one grant cannot hold").
				hint("give the permissions the same audience, or none").as(ErrWider, "audience")
		}
		sum = sum.add(s)
	}
	return g.derive(sum.terms)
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
	return len(s.terms.audience) == 0 || len(s.terms.scope) == 0 && len(s.terms.tools) == 0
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
	return subset("", mapSet(sortedKeys(t.tools), verifierOf), t.audience) == nil
}

// add pools two shares. Silence counts only if both are silent: otherwise "any
// tool, with this scope" and "any scope, with this tool" would add up to everything.
func (s share) add(other share) share {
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
		t.tools = t.tools.join(other.terms.tools)
	case other.hasTools:
		t.tools = other.terms.tools
	}
	return share{terms: t, hasScope: s.hasScope || other.hasScope, hasTools: s.hasTools || other.hasTools}
}

// join gives each tool the entry of s, unless other's allows all of that.
func (s toolSet) join(other toolSet) toolSet {
	either := toolSet{}
	for id := range overlay(s, other) {
		ours, held := s.best(id)
		if theirs, found := other.best(id); !held || found && ours.within(theirs) == nil {
			ours = theirs
		}
		either[id] = ours
	}
	return either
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
