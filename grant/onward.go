package grant

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// onward is what a tool may call for its caller. It names tools and gives none:
// a hop gets those of them that the grant holds, under the grant's limits.
type onward struct {
	tools []string      // ids and patterns, sorted
	ttl   time.Duration // zero if a hop ends with its call
	// An empty list is a value in a request, so its presence is kept apart.
	hasTools bool
}

// Onward returns what to ask of [Grant.Narrow] for the hop under which a tool calls
// others for g's holder: the tools under its `onward` that g holds, at their own
// verifiers, for its `onward_ttl` or else five minutes. It returns false if there are none.
func (g Grant) Onward(id string) (Request, bool) {
	t, _ := g.terms.tools.best(id)
	if len(t.onward.tools) == 0 || t.isExcluded() {
		return Request{}, false
	}
	held, tools := sync.OnceValue(g.terms.tools.held), toolSet{}
	for _, item := range t.onward.tools {
		for _, reached := range g.terms.tools.reachedBy(item, held) {
			tools[reached] = tool{}
		}
	}
	if len(tools) == 0 {
		return Request{}, false
	}
	audience := common(mapSet(sortedKeys(tools), verifierOf), g.terms.audience)
	return Request{terms: terms{tools: tools, audience: audience, ttl: t.onward.life()}, hasTools: true, hasAudience: true}, true
}

// reachedBy returns what s holds of an id or a pattern: all of it, or the keys
// beneath it. Held is s.held, which is slow in a large grant.
func (s toolSet) reachedBy(item string, held func() []string) []string {
	if t, found := s.best(item); found && !t.isExcluded() {
		return []string{item}
	}
	prefix, isPattern := strings.CutSuffix(item, "*")
	if !isPattern {
		return nil
	}
	first, _ := slices.BinarySearch(held(), prefix)
	last, _ := slices.BinarySearch(held(), prefix+"\xff") // which no UTF-8 holds
	return held()[first:last]
}

func (o onward) life() time.Duration { return cmp.Or(o.ttl, defaultOnwardTTL) }

// covers reports whether o lists all of an id or a pattern.
func (o onward) covers(id string) bool {
	return slices.ContainsFunc(o.tools, func(item string) bool {
		prefix, isPattern := strings.CutSuffix(item, "*")
		return item == id || isPattern && strings.HasPrefix(id, prefix)
	})
}

func (o onward) inherit(parent onward) onward {
	if !o.hasTools {
		o.tools, o.hasTools = parent.tools, parent.hasTools
	}
	o.ttl = cmp.Or(o.ttl, parent.ttl)
	return o
}

// dropIdleOnward takes out of each `onward` what s does not hold, and can never
// regain. A child that is left with none is then free of the keys, which older
// verifiers refuse. What asked states stays, so that within can refuse it.
func (s toolSet) dropIdleOnward(asked toolSet) {
	held := sync.OnceValue(s.held)
	for id, t := range s {
		if !t.onward.hasTools && t.onward.ttl == 0 {
			continue
		}
		if own, _ := asked.best(id); !own.onward.hasTools {
			idle := func(item string) bool { return len(s.reachedBy(item, held)) == 0 }
			t.onward.tools = slices.DeleteFunc(slices.Clone(t.onward.tools), idle)
		}
		if len(t.onward.tools) == 0 {
			t.onward = onward{}
		}
		s[id] = t
	}
}

func (o onward) within(parent onward, w *work) *Error {
	if len(o.tools) == 0 {
		return nil
	}
	if err := w.spend(len(o.tools) * len(parent.tools)); err != nil {
		return err.in("onward")
	}
	for _, id := range o.tools {
		if !parent.covers(id) {
			return wider().hint("it has %s, and the parent's has %s", quote(id), listing(parent.tools)).in("onward")
		}
	}
	switch {
	case o.ttl != 0 && parent.ttl == 0:
		return wider().hint("the parent's onward calls end with the call").in("onward_ttl")
	case o.life() > parent.life():
		return wider().hint("the parent holds %s", parent.life()).in("onward_ttl")
	}
	return nil
}

// meet returns what both allow, which is nothing if that cannot be written down.
func (o onward) meet(other onward) onward {
	both := onward{ttl: min(o.ttl, other.ttl), hasTools: true}
	for _, id := range asSet(slices.Concat(o.tools, other.tools)) {
		if o.covers(id) && other.covers(id) {
			both.tools = append(both.tools, id)
		}
	}
	if len(both.tools) == 0 || both.life() > min(o.life(), other.life()) {
		return onward{}
	}
	return both
}

func (o onward) appendJSON(out []byte) []byte {
	if o.hasTools {
		out = appendSet(appendKey(out, "onward"), o.tools)
	}
	if o.ttl != 0 {
		out = appendInt(out, "onward_ttl", int64(o.ttl/time.Second))
	}
	return out
}

// onwardWarnings points at an `onward` that can give no hop, or less than it lists.
func (g Grant) onwardWarnings() (warnings []Warning) {
	held := sync.OnceValue(g.terms.tools.held)
	for _, id := range held() {
		o, field := g.terms.tools[id].onward, "tools."+id+".onward"
		switch {
		case len(o.tools) == 0 && o.ttl != 0:
			warnings = append(warnings, Warning{field + "_ttl", "the tool has no onward, so this does nothing", "list the tools that it may call under onward"})
		case len(o.tools) > 0 && g.terms.depth == 0:
			warnings = append(warnings, Warning{field, "an onward call spends one hop of depth, and the grant has none", "write depth: 1 or more"})
		}
		for _, item := range o.tools {
			if verifierOf(item) == "host" {
				warnings = append(warnings, Warning{field, item + " runs in an agent's own process, where no tool can call it", "list tools of enrolled verifiers"})
			} else if len(g.terms.tools.reachedBy(item, held)) == 0 {
				warnings = append(warnings, Warning{field, "the grant does not hold " + item + ", so it cannot be called onward", "add it under tools, with its limits"})
			}
		}
	}
	return warnings
}
