// Package grant says what an agent may do. It keeps one law:
//
//	Whatever a narrowed grant allows, its parent allows.
//
// [Parse] reads a [Request], which is a partial grant. [Request.Ceiling] makes
// a lead's [Grant] of it, [Grant.Narrow] makes a child's, and [Grant.Allows]
// decides a call. Every grant derived from another has passed [Grant.Within],
// so the law rests on that one comparison.
//
// The package does no I/O and reads no clock. Whatever it is unsure of, it denies.
package grant

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

// A Grant is what one agent may do. It is immutable and safe for concurrent
// use. The zero Grant allows nothing.
type Grant struct {
	terms terms
}

// terms are the fields that a Grant and a Request share. Their slices and maps
// are never changed once built, so copies share them.
type terms struct {
	audience []string // sorted
	scope    []string // sorted
	tools    toolSet
	tier     Tier
	depth    int
	ttl      time.Duration
	budget   map[string]decimal.Decimal
	period   time.Duration // zero for the default
}

// Audience returns the verifier names and URLs at which g may be used, sorted.
func (g Grant) Audience() []string { return slices.Clone(g.terms.audience) }

// Scope returns the scopes that g holds, sorted.
func (g Grant) Scope() []string { return slices.Clone(g.terms.scope) }

// Tools returns the tool ids and patterns that g names, sorted. That includes
// those that it excludes with `cases: []`, which [Grant.Offers] tells apart.
func (g Grant) Tools() []string { return sortedKeys(g.terms.tools) }

// Tier returns the riskiest kind of tool that g allows.
func (g Grant) Tier() Tier { return g.terms.tier }

// Depth returns how many further hops g allows.
func (g Grant) Depth() int { return g.terms.depth }

// TTL returns the longest life of a delegation under g.
func (g Grant) TTL() time.Duration { return g.terms.ttl }

// Budget returns g's limits by name, as exact decimals, or nil if it has none.
// The limit named "calls" counts calls.
func (g Grant) Budget() map[string]string {
	if len(g.terms.budget) == 0 {
		return nil
	}
	budget := make(map[string]string, len(g.terms.budget))
	for name, limit := range g.terms.budget {
		budget[name] = limit.String()
	}
	return budget
}

// Period returns how often a lead's budget starts afresh.
func (g Grant) Period() time.Duration { return cmp.Or(g.terms.period, defaultPeriod) }

// Supervised reports whether g has a budget, a cost or a [Demand]. Those need
// shared state, so [Grant.Allows] alone does not enforce them.
func (g Grant) Supervised() bool {
	for _, t := range g.terms.tools {
		if t.demands() || len(t.cost) > 0 {
			return true
		}
	}
	return len(g.terms.budget) > 0
}

// MapAudience returns g with each audience replaced by rename's result, which
// must be another name or URL of the same verifier.
func (g Grant) MapAudience(rename func(string) string) Grant {
	g.terms.audience = mapSet(g.terms.audience, rename)
	return g
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// asSet sorts list in place and drops repeats.
func asSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

func mapSet(set []string, f func(string) string) []string {
	mapped := make([]string, len(set))
	for i, item := range set {
		mapped[i] = f(item)
	}
	return asSet(mapped)
}

func has(set []string, item string) bool {
	_, found := slices.BinarySearch(set, item)
	return found
}

// overlay returns the entries of base and top; top's win.
func overlay[V any](base, top map[string]V) map[string]V {
	if len(top) == 0 {
		return base
	}
	both := maps.Clone(top)
	for name, value := range base {
		if _, taken := both[name]; !taken {
			both[name] = value
		}
	}
	return both
}
