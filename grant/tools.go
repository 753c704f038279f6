package grant

import (
	"cmp"
	"slices"
	"strings"
)

// A toolSet maps tool ids and patterns to their limits.
type toolSet map[string]tool

type tool struct {
	args      object
	cost      map[string]price // by budget
	demand    Demand
	approvers Approvers // nil unless stated
	cases     []toolCase
	onward    onward
	// Nothing and no case are values, so their presence is kept apart.
	hasDemand, hasCases bool
}

// A price is a fixed decimal, or the dotted path of the argument that holds one.
type price struct{ fixed, argument string }

// best returns the one entry that applies to id: its own, or else the longest
// pattern's. If id is a pattern, that is an entry that covers all of it.
func (s toolSet) best(id string) (tool, bool) {
	key, found := s.bestKey(id)
	return s[key], found
}

func (s toolSet) bestKey(id string) (string, bool) {
	if _, found := s[id]; found {
		return id, true
	}
	var pattern [maxToolBytes + 1]byte
	for n := copy(pattern[:maxToolBytes], id); n > strings.IndexByte(id, '/'); n-- {
		pattern[n] = '*'
		if _, found := s[string(pattern[:n+1])]; found {
			return id[:n] + "*", true
		}
	}
	return "", false
}

// held returns the keys that are not excluded, sorted.
func (s toolSet) held() []string {
	return slices.DeleteFunc(sortedKeys(s), func(id string) bool { return s[id].isExcluded() })
}

// heldBeside puts the tools of id's verifier first, since a hint lists only a few.
func (s toolSet) heldBeside(id string) []string {
	verifier, _, _ := strings.Cut(id, "/")
	held := s.held()
	first, _ := slices.BinarySearch(held, verifier+"/")
	return slices.Concat(held[first:], held[:first])
}

// regions returns the keys of s and those of other beneath them, sorted. Any
// call that s matches has the same best entries, in both sets, as one of these
// keys; so what holds for the keys holds for all calls.
func (s toolSet) regions(other toolSet) []string {
	ids := sortedKeys(s)
	for id := range other {
		if _, beneath := s.best(id); beneath {
			ids = append(ids, id)
		}
	}
	return asSet(ids)
}

func (s toolSet) inherit(parent toolSet) (toolSet, *Error) {
	child := make(toolSet, len(s))
	written, w := make([]byte, 0, 512), new(work)
	for _, id := range s.regions(parent) {
		asked, _ := s.best(id)
		held, _ := parent.best(id) // if there is none, within refuses the id
		args, err := asked.args.inherit(held.args, argsKeys, w)
		if err != nil {
			err = explainWider(id, err)
			return nil, err.as(ErrWider, "tools."+err.Field)
		}
		_, askedFor := s[id]
		if askedFor && held.isExcluded() && !asked.isExcluded() {
			return nil, excluded(id).as(ErrWider, "tools."+id)
		}
		if !asked.hasDemand {
			asked.demand, asked.hasDemand = held.demand, held.hasDemand
		}
		if asked.approvers == nil {
			asked.approvers = held.approvers
		}
		if held.isExcluded() || !asked.hasCases {
			asked.cases, asked.hasCases = held.cases, held.hasCases
		}
		asked.args, asked.cost, asked.onward = args, overlay(held.cost, asked.cost), asked.onward.inherit(held.onward)
		child[id] = asked
		// One pattern's limits can repeat under every tool, so stop as soon as seal must refuse them.
		if _, heldAsSuch := parent[id]; !askedFor || !heldAsSuch {
			if written = asked.appendJSON(written); len(written) > maxGrantBytes {
				return nil, tooLarge()
			}
		}
	}
	child.dropIdleOnward(s)
	return child, nil
}

func excluded(id string) *Error {
	return problem("tool %s is wider than the parent's", quote(id)).hint("the parent excludes it")
}

func (s toolSet) within(parent toolSet) *Error {
	w := new(work)
	for _, id := range s.regions(parent) {
		own, _ := s.best(id)
		held, found := parent.best(id)
		if !found && !own.isExcluded() {
			return problem("tool %s is wider than the parent's", quote(id)).
				hint("the parent holds %s", listing(parent.held())).in(id)
		}
		if err := own.within(held, w); err != nil {
			return explainWider(id, err)
		}
	}
	return s.keepsFilled(parent, w)
}

// explainWider words an error from inside a tool's entry so that it stands alone.
func explainWider(id string, err *Error) *Error {
	err.Message = "tool " + quote(id) + ": " + err.Field + " " + err.Message
	return err.in(id)
}

func wider() *Error { return problem("is wider than the parent's") }

func (t tool) within(parent tool, w *work) *Error {
	switch {
	case t.isExcluded():
		return nil
	case parent.isExcluded():
		return wider().hint("the parent excludes it").in("cases")
	}
	if err := cmp.Or(t.demand.within(parent.demand), t.onward.within(parent.onward, w)); err != nil {
		return err
	}
	for _, name := range sortedKeys(parent.cost) {
		if held := parent.cost[name]; t.cost[name] != held {
			return problem("differs from the parent's").
				hint("the parent charges %s", printable(cmp.Or(held.argument, held.fixed))).in(name).in("cost")
		}
	}
	if err := t.args.within(parent.args, argsKeys, w); err != nil {
		return err
	}
	if err := t.casesWithin(parent, w); err != nil {
		return err
	}
	return t.approversWithin(parent, w)
}

// meet returns an entry that allows only what both t and a permission's entry
// allow, or false if that is nothing or cannot be written down.
func (t tool) meet(other tool) (tool, bool) {
	if t, other = t.agreeOnApprovers(other); t.isExcluded() || other.isExcluded() {
		return tool{hasCases: true}, true
	}
	args, ok := t.args.meet(other.args)
	both := tool{args: args, cost: overlay(t.cost, other.cost), demand: max(t.demand, other.demand), approvers: t.approvers, cases: t.meetCases(other)}
	other.onward = other.onward.inherit(t.onward) // what a permission leaves out does not restrict
	both.onward = t.onward.meet(other.onward)
	both.hasDemand, both.hasCases = both.demand > 0, t.hasCases || other.hasCases
	return both, ok && both.within(t, new(work)) == nil && both.within(other, new(work)) == nil
}

func (s toolSet) meet(other toolSet) toolSet {
	both := toolSet{}
	var lost []string
	for _, id := range s.regions(other) {
		ours, _ := s.best(id)
		theirs, found := other.best(id)
		if !found {
			continue
		}
		if t, ok := ours.meet(theirs); ok {
			both[id] = t
		} else {
			lost = append(lost, id)
		}
	}
	// A pattern above a lost entry would take over its calls.
	for _, id := range lost {
		for n := range len(id) + 1 {
			delete(both, id[:n]+"*")
		}
	}
	return both
}
