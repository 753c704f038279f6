package grant

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A rule limits one JSON value. All its parts must hold.
type rule struct {
	limits   []limit // sorted by name
	each     *rule
	fields   object
	nullable toggle
}

// A limit is one keyword with its operands, such as `max: 500`.
type limit struct {
	*keyword
	name     string
	operands []operand // sorted by their JSON
}

type operand struct {
	json  string // canonical
	value any    // as the keyword read it
}

func compareOperands(a, b operand) int { return strings.Compare(a.json, b.json) }

func (r rule) isEmpty() bool { return r.isFree() && r.nullable == unset }

// isFree reports whether every value but null passes.
func (r rule) isFree() bool { return len(r.limits) == 0 && r.each == nil && !r.fields.stated }

// passesNull is both the match rule and the narrowing rule of `nullable`. Where
// that is unset, every keyword refuses a null.
func (r rule) passesNull() bool { return r.nullable == on || r.nullable == unset && r.isFree() }

func (r rule) find(name string) (int, bool) {
	return slices.BinarySearchFunc(r.limits, name, func(l limit, name string) int { return strings.Compare(l.name, name) })
}

func (r rule) has(name string) bool {
	_, found := r.find(name)
	return found
}

// operands returns those of the keyword, or nil.
func (r rule) operands(name string) []operand {
	if i, found := r.find(name); found {
		return r.limits[i].operands
	}
	return nil
}

func (r *rule) check(v value) *Error {
	v.rule = r
	if v.kind() == nullKind {
		return r.checkNull(v)
	}
	if v.work.inCases && (r.each != nil || r.fields.stated) {
		if err := v.work.spend(len(v.json) / bytesPerStep); err != nil {
			return err
		}
	}
	for _, l := range r.limits {
		if err := v.work.spend(readSteps + len(v.json)/bytesPerStep); err != nil {
			return err
		}
		if err := l.check(l.operands, v); err != nil {
			if v.work.quiet {
				return err
			}
			err.sent, err.says = cmp.Or(err.sent, v.shown(l.name)), cmp.Or(err.says, l.String())
			return err.by(l.name)
		}
	}
	if r.each != nil {
		if err := v.expect(listKind); err != nil {
			return err.by("each")
		}
		index := 0
		for _, item := range v.children() {
			if err := r.each.check(item); err != nil {
				return err.in(strconv.Itoa(index)).under("each")
			}
			index++
		}
	}
	for err := range r.fields.faults(v, fieldsKeys) {
		return err
	}
	return nil
}

func (r *rule) checkNull(v value) *Error {
	switch {
	case v.isUnread && (!r.isFree() || !r.passesNull()):
		return problem("cannot be read, so it passes no limit").hint("send it in a form that has one reading, such as plain JSON for a body").by("nullable")
	case !r.passesNull():
		return problem("is null").hint("send a value, or leave it out if it is optional; the grant does not say nullable: true").by("nullable")
	}
	return nil
}

// inherit fills in what the request r leaves out. It refuses a listed value
// that the parent denies, which would be harmless but is surely a mistake.
func (r rule) inherit(parent rule, w *work) (child rule, err *Error) {
	child = rule{limits: slices.Clone(parent.limits), each: parent.each, nullable: cmp.Or(r.nullable, parent.nullable)}
	for _, asked := range r.limits {
		if err := asked.checkValues(parent, w); err != nil {
			return rule{}, err.in(asked.name)
		}
		switch i, repeated := child.find(asked.name); {
		case !repeated:
			child.limits = slices.Insert(child.limits, i, asked)
		case asked.shape == noneOf:
			child.limits[i] = asked.with(slices.Concat(asked.operands, child.limits[i].operands))
		default:
			child.limits[i] = asked.inheriting(child.limits[i], w)
		}
	}
	if r.each != nil {
		each, err := r.each.inherit(orEmpty(parent.each), w)
		if err != nil {
			return rule{}, err.in("each")
		}
		child.each = &each
	}
	child.fields, err = r.fields.inherit(parent.fields, fieldsKeys, w)
	return child, err
}

func orEmpty(r *rule) rule {
	if r == nil {
		return rule{}
	}
	return *r
}

func (r rule) within(parent rule, w *work) *Error {
	for _, held := range parent.limits {
		if i, found := r.find(held.name); found && !r.limits[i].within(held, w) || !found && !r.listsOnly(held, w) {
			return w.explain(wider().hint("the parent holds %s", held)).in(held.name)
		}
	}
	if parent.each != nil {
		if r.each == nil {
			return wider().hint("the parent takes only a list").in("each")
		}
		if err := r.each.within(*parent.each, w); err != nil {
			return err.in("each")
		}
	}
	if parent.fields.stated && !r.fields.stated {
		return wider().hint("the parent takes only a mapping").in("fields")
	}
	if r.passesNull() && !parent.passesNull() {
		return wider().hint("the parent takes no null").in("nullable")
	}
	return r.fields.within(parent.fields, fieldsKeys, w)
}

// listsOnly reports whether r lists its values, and held passes them all. That
// proves nothing of paths and shell lines, whose verdict depends on more than the value.
func (r rule) listsOnly(held limit, w *work) bool {
	if held.name == "path_under" || held.name == "path_not_match" || held.name == "command" {
		return false
	}
	return slices.ContainsFunc(r.limits, func(l limit) bool { return l.listsValues() && l.checkValues(rule{limits: []limit{held}}, w) == nil })
}

func (r rule) meet(other rule) (both rule, ok bool) {
	both.limits = slices.Clone(r.limits)
	for _, theirs := range other.limits {
		if i, repeated := both.find(theirs.name); !repeated {
			both.limits = slices.Insert(both.limits, i, theirs)
		} else if both.limits[i], ok = both.limits[i].meet(theirs); !ok {
			return rule{}, false
		}
	}
	if r.each != nil || other.each != nil {
		each, ok := orEmpty(r.each).meet(orEmpty(other.each))
		if !ok {
			return rule{}, false
		}
		both.each = &each
	}
	both.fields, ok = r.fields.meet(other.fields)
	if null := r.passesNull() && other.passesNull(); null != both.passesNull() {
		both.nullable = toggleOf(null)
	}
	return both, ok
}

// with returns l with these operands, which it sorts in place.
func (l limit) with(operands []operand) limit {
	slices.SortFunc(operands, compareOperands)
	l.operands = slices.CompactFunc(operands, func(a, b operand) bool { return a.json == b.json })
	return l
}

// inheriting fills in what l's operands leave out of the parent's.
func (l limit) inheriting(parent limit, w *work) limit {
	if l.inherit == nil {
		return l
	}
	operands := make([]operand, len(l.operands))
	for i, o := range l.operands {
		operands[i] = l.inherit(o, parent, w)
	}
	return l.with(operands)
}

// coversOperand reports whether one of l's operands covers narrow, before the work runs out.
func (l limit) coversOperand(narrow operand, w *work) bool {
	// Most operands are inherited, and each covers itself.
	if _, listed := slices.BinarySearchFunc(l.operands, narrow, compareOperands); listed {
		return w.spend(1) == nil
	}
	return w.spend(len(l.operands)) == nil && slices.ContainsFunc(l.operands, func(wide operand) bool {
		return (l.steps == nil || w.spend(l.steps(wide.value, narrow.value)) == nil) && l.covers(wide.value, narrow.value)
	})
}

// covered returns the operands of l that an operand of other covers.
func (l limit) covered(other limit, w *work) []operand {
	return slices.DeleteFunc(slices.Clone(l.operands), func(narrow operand) bool { return !other.coversOperand(narrow, w) })
}

func (l limit) within(parent limit, w *work) bool {
	if l.shape == noneOf {
		return len(parent.covered(l, w)) == len(parent.operands)
	}
	return len(l.covered(parent, w)) == len(l.operands)
}

func (l limit) meet(other limit) (limit, bool) {
	if l.shape == noneOf {
		all := slices.Concat(l.operands, other.operands)
		mixed := slices.ContainsFunc(all, func(o operand) bool { return kindOf(o.json[0]) != kindOf(all[0].json[0]) })
		return l.with(all), !mixed
	}
	w := new(work)
	both := l.with(slices.Concat(l.inheriting(other, w).covered(other, w), other.inheriting(l, w).covered(l, w)))
	return both, len(both.operands) > 0
}

func (l limit) listsValues() bool { return l.name == "equals" || l.name == "one_of" }

// checkValues tries the values that an `equals` or `one_of` lists against parent.
func (l limit) checkValues(parent rule, w *work) *Error {
	if !l.listsValues() {
		return nil
	}
	for _, o := range l.operands {
		if err := parent.check(value{json: []byte(o.json), work: w}); err != nil {
			err.sent = ""
			return w.explain(problem("lists %s, which the parent denies", printable(o.json)).
				hint("%s", strings.Replace(err.fullHint("the grant"), "the grant", "the parent", 1)))
		}
	}
	return nil
}
