package grant

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/strictjson"
)

func readTools(n node) (toolSet, *Error) {
	tools := make(toolSet, len(n.children))
	if n.kind == listKind || n.kind == stringKind {
		ids, err := readSet(n, checkToolID)
		for _, id := range ids {
			tools[id] = tool{}
		}
		return tools, err
	}
	// A coding agent's grant repeats its longest entries, and its hook reads it at every call.
	const remembered = 16
	var earlier []node
	return tools, n.each(func(entry node) *Error {
		if err := checkToolID(entry.key); err != nil {
			return err
		}
		if i := slices.IndexFunc(earlier, entry.hasValueOf); i >= 0 {
			tools[entry.key] = tools[earlier[i].key]
			return nil
		}
		var t tool
		err := entry.each(t.readField)
		if tools[entry.key] = t; t.hasCases && len(earlier) < remembered {
			earlier = append(earlier, entry)
		}
		return err
	})
}

func (t *tool) readField(n node) (err *Error) {
	switch n.key {
	case argsKeys.named:
		err = t.args.readNamed(n)
	case argsKeys.others:
		err = t.args.readOthers(n)
	case "cost":
		t.cost, err = readCost(n)
	case "confirm", "approvals":
		t.hasDemand, err = true, t.demand.read(n)
	case "approvers":
		t.approvers, err = readApprovers(n)
	case "cases":
		t.hasCases = true
		t.cases, err = readCases(n)
	case "onward":
		t.onward.hasTools = true
		t.onward.tools, err = readSet(n, checkToolID)
	case "onward_ttl":
		t.onward.ttl, err = readDuration(n, maxTTL)
	default:
		err = unknownKey(n.key, "args", "other_args", "cases", "cost", "confirm", "approvals", "approvers", "onward", "onward_ttl")
	}
	return err
}

func readCost(n node) (map[string]price, *Error) {
	cost := make(map[string]price, len(n.children))
	return cost, n.each(func(entry node) *Error {
		switch {
		case entry.key == callsBudget:
			return problem("every call already counts as one of calls").hint("charge a budget of another name")
		case entry.kind == numberKind:
			amount, err := readAmount(entry)
			if err != nil {
				return err
			}
			cost[entry.key] = price{fixed: amount.String()}
		case entry.kind != stringKind || slices.Contains(strings.Split(entry.text, "."), ""):
			return problem("expected an argument's name or a number").hint("write it like {usd: amount}, {usd: body.total} or {usd: 0.02}")
		default:
			cost[entry.key] = price{argument: entry.text}
		}
		return checkBudgetName(entry.key)
	})
}

func (o *object) readNamed(n node) *Error {
	o.stated, o.members = true, make([]member, 0, len(n.children))
	err := n.each(func(entry node) *Error {
		m := member{name: entry.key, folded: strictjson.Fold(entry.key)}
		i, taken := o.search(m.folded)
		if taken {
			return caseClash(o.members[i].name)
		}
		err := m.read(entry)
		o.members = slices.Insert(o.members, i, m)
		return err
	})
	return err
}

func caseClash(other string) *Error {
	return problem("differs only in letter case from %s", quote(other)).hint("spell it %s", quote(other))
}

func (o *object) readOthers(n node) *Error {
	if n.kind != stringKind || n.text != "allow" && n.text != "deny" {
		return problem("expected allow or deny").hint("write %s: allow to let unnamed ones through", n.key)
	}
	o.stated, o.others = true, toggleOf(n.text == "allow")
	return nil
}

func (m *member) read(n node) *Error {
	err := m.rule.read(n, func(entry node) *Error {
		if entry.key == "optional" {
			m.optional = toggleOf(entry.text == "true")
		} else if m.absent = true; entry.text == "false" {
			return problem("absent can only be true").hint("leave it out")
		}
		return entry.expect(boolKind)
	})
	if err == nil && m.absent && (m.optional == off || !m.rule.isEmpty()) {
		return problem("an absent argument cannot have other keywords").hint("write {absent: true} alone")
	}
	return err
}

// read reads a rule, and hands `optional` and `absent` to readPresence.
func (r *rule) read(n node, readPresence func(node) *Error) *Error {
	if n.kind != mappingKind && n.kind != nullKind {
		return n.expect(mappingKind).hint("write {equals: VALUE} or {one_of: [A, B]}, or {} for any value")
	}
	return n.each(func(entry node) *Error {
		switch entry.key {
		case "optional", "absent":
			return readPresence(entry)
		case "nullable":
			r.nullable = toggleOf(entry.text == "true")
			return entry.expect(boolKind)
		case "each":
			r.each = new(rule)
			return r.each.read(entry, func(node) *Error {
				return problem("does not apply to a list's items").hint("move it out of each")
			})
		case fieldsKeys.named:
			return r.fields.readNamed(entry)
		case fieldsKeys.others:
			return r.fields.readOthers(entry)
		}
		l, err := readLimit(entry)
		r.limits = append(r.limits, l)
		return err
	})
}

func readLimit(n node) (limit, *Error) {
	k := keywords[n.key]
	if k == nil {
		return limit{}, unknownKey(n.key, append(sortedKeys(keywords), "each", "fields", "other_fields", "optional", "nullable", "absent")...)
	}
	items := []node{n}
	if k.shape != single && (n.key != "command" || n.kind != mappingKind) {
		var err *Error
		if items, err = n.items(); err != nil {
			return limit{}, err
		}
	}
	operands := make([]operand, len(items))
	for i, item := range items {
		value, err := k.read(item)
		if err != nil {
			return limit{}, err.at(item.line)
		}
		text, err := item.appendCanonical(make([]byte, 0, 64))
		if err != nil {
			return limit{}, err
		}
		if k.shape == noneOf && item.kind != items[0].kind {
			return limit{}, problem("mixes types, so every value would be of a wrong one").hint("list values of one type").at(item.line)
		}
		operands[i] = operand{json: string(text), value: value}
	}
	return limit{name: n.key, keyword: k}.with(operands), nil
}
