package grant

import (
	"math"
	"slices"
	"strconv"
)

// A toolCase is one way to call a tool. Where a tool has cases, a call must pass
// one of them besides the tool's own limits.
//
// The match rule is [tool.leastDemand], and the narrowing rule [tool.casesWithin].
// A call that passes a child's case passes the parent's case that it lies
// within, which demands no more. So the parent's least demand is no greater.
type toolCase struct {
	args   object
	demand Demand
}

// isExcluded reports `cases: []`, which no call passes.
func (t tool) isExcluded() bool { return t.hasCases && len(t.cases) == 0 }

// leastDemand returns the demand of the least demanding case that holds. The
// tool's own is a floor.
func (t tool) leastDemand(args value) (Demand, *Error) {
	if !t.hasCases {
		return t.demand, nil
	}
	least, found := Demand(0), false
	args, steps := args.split()
	args.work.quiet, args.work.inCases = true, true
	for _, c := range t.cases {
		if demand := max(t.demand, c.demand); (!found || demand < least) && args.work.spend(steps) == nil && c.args.check(args) == nil {
			least, found = demand, true
		}
	}
	args.work.quiet = false
	// A case that was given up on must not leave the call to another.
	if err := args.work.explain(nil); err != nil {
		return 0, err
	}
	if !found {
		return 0, t.nearestMiss(args, steps)
	}
	return least, nil
}

func (t tool) casesWithin(parent tool, w *work) *Error {
	if !parent.hasCases {
		return nil
	}
	if !t.hasCases {
		return wider().hint("the parent has cases").in("cases")
	}
	for i, own := range t.cases {
		own.demand = max(own.demand, t.demand)
		covers := func(held toolCase) bool { return own.within(held, w) == nil }
		// Most cases are inherited, and stand in the same place.
		if (i >= len(parent.cases) || !covers(parent.cases[i])) && !slices.ContainsFunc(parent.cases, covers) {
			return w.explain(own.outside(parent.cases, i, w)).in(strconv.Itoa(i)).in("cases")
		}
	}
	return nil
}

func (c toolCase) within(parent toolCase, w *work) *Error {
	if err := c.args.within(parent.args, argsKeys, w); err != nil {
		return err
	}
	return c.demand.within(parent.demand)
}

// outside says how c differs from the case that it most likely stems from: one
// that covers its arguments, or else the one in the same place.
func (c toolCase) outside(parent []toolCase, place int, w *work) *Error {
	nearest := slices.IndexFunc(parent, func(held toolCase) bool { return c.args.within(held.args, argsKeys, w) == nil })
	if nearest < 0 {
		nearest = min(place, len(parent)-1)
	}
	why := c.within(parent[nearest], w)
	return problem("is within none of the parent's cases").
		hint("a case inherits nothing. Beside the parent's cases.%d, %s %s; %s", nearest, why.Field, why.Message, why.Hint)
}

// nearestMiss words the refusal by the case with the fewest faults, and adds
// what equally near ones say of the same argument.
func (t tool) nearestMiss(args value, steps int) *Error {
	args.work = &work{inCases: true}
	var nearest *Error
	fewest := math.MaxInt
	for i, c := range t.cases {
		var first *Error
		faults := 0
		for err := range c.args.faults(args, argsKeys) {
			if faults++; first == nil {
				first = err.under("cases", strconv.Itoa(i))
			}
			if faults > min(fewest, maxListedNames) {
				break
			}
		}
		switch {
		case first == nil: // a link has changed meanwhile
		case faults < fewest:
			nearest, fewest = first, faults
		case faults == fewest && first.Field == nearest.Field:
			nearest.orSays(first.says)
		}
		if args.work.spend(steps) != nil {
			break
		}
	}
	if nearest == nil {
		return problem("pass none of the grant's cases").by("cases")
	}
	return nearest
}

// meetCases returns the cases for what passes one of t's and one of other's.
func (t tool) meetCases(other tool) (cases []toolCase) {
	switch {
	case !t.hasCases:
		return other.cases
	case !other.hasCases:
		return t.cases
	}
	for _, ours := range t.cases {
		for _, theirs := range other.cases {
			// One more than the limit, so that seal refuses them.
			if args, ok := ours.args.meet(theirs.args); ok && len(cases) <= maxEntries {
				cases = append(cases, toolCase{args, max(ours.demand, theirs.demand)})
			}
		}
	}
	return cases
}

// asCases returns t's own limits and its cases as cases alone.
func (t tool) asCases() []toolCase {
	return t.meetCases(tool{hasCases: true, cases: []toolCase{{t.args, t.demand}}})
}

func readCases(n node) ([]toolCase, *Error) {
	if err := n.expect(listKind); err != nil {
		return nil, err.hint("start each case with a dash, or write [] to allow no call")
	}
	cases := make([]toolCase, len(n.children))
	for i, item := range n.children {
		if err := item.each(cases[i].readField); err != nil {
			return nil, err.in(strconv.Itoa(i))
		}
	}
	return cases, nil
}

func (c *toolCase) readField(n node) *Error {
	switch n.key {
	case argsKeys.named:
		return c.args.readNamed(n)
	case argsKeys.others:
		return c.args.readOthers(n)
	case "confirm", "approvals":
		return c.demand.read(n)
	case "cost", "approvers", "cases", "onward", "onward_ttl":
		return problem("belongs to the tool, not to one case").hint("move it up, beside cases")
	}
	return unknownKey(n.key, "args", "other_args", "confirm", "approvals")
}

func (c toolCase) appendJSON(out []byte) []byte {
	out = c.args.appendJSON(append(out, '{'), argsKeys)
	if c.demand > 0 {
		out = c.demand.appendJSON(out)
	}
	return append(out, '}')
}
