package grant

import (
	"slices"
	"strconv"
	"strings"
)

// A rule limits one JSON value. All its parts must hold.
type rule struct {
	limits []limit // sorted by name
	each   *rule
	fields object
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

func (r rule) isEmpty() bool { return len(r.limits) == 0 && r.each == nil && !r.fields.stated }

func (r rule) find(name string) (int, bool) {
	return slices.BinarySearchFunc(r.limits, name, func(l limit, name string) int { return strings.Compare(l.name, name) })
}

func (r rule) has(name string) bool {
	_, found := r.find(name)
	return found
}

func (r *rule) check(v value) *Error {
	v.rule = r
	for _, l := range r.limits {
		if err := v.work.spend(readSteps + len(v.json)/bytesPerStep); err != nil {
			return err
		}
		if err := l.check(l.operands, v); err != nil {
			return err.hint("%s", strings.TrimPrefix(err.Hint+"; the grant says "+l.String(), "; "))
		}
	}
	if r.each != nil {
		if err := v.expect(listKind); err != nil {
			return err
		}
		index := 0
		for _, item := range v.children() {
			if err := r.each.check(item); err != nil {
				return err.in(strconv.Itoa(index))
			}
			index++
		}
	}
	return r.fields.check(v)
}

// inherit fills in what the request r leaves out. It refuses a listed value
// that the parent denies, which would be harmless but is surely a mistake.
func (r rule) inherit(parent rule, w *work) (child rule, err *Error) {
	child = rule{limits: slices.Clone(parent.limits), each: parent.each}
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
			child.limits[i] = asked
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

func (r rule) within(parent rule) *Error {
	for _, held := range parent.limits {
		if i, found := r.find(held.name); !found || !r.limits[i].within(held) {
			return wider().hint("the parent holds %s", held).in(held.name)
		}
	}
	if parent.each != nil {
		if r.each == nil {
			return wider().hint("the parent takes only a list").in("each")
		}
		if err := r.each.within(*parent.each); err != nil {
			return err.in("each")
		}
	}
	if parent.fields.stated && !r.fields.stated {
		return wider().hint("the parent takes only a mapping").in("fields")
	}
	return r.fields.within(parent.fields, fieldsKeys)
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
	return both, ok
}

func (l limit) String() string { return l.name + ": " + printable(string(l.appendJSON(nil))) }

// with returns l with these operands, which it sorts in place.
func (l limit) with(operands []operand) limit {
	slices.SortFunc(operands, compareOperands)
	l.operands = slices.CompactFunc(operands, func(a, b operand) bool { return a.json == b.json })
	return l
}

// covered returns the operands of l that an operand of other covers.
func (l limit) covered(other limit) []operand {
	return slices.DeleteFunc(slices.Clone(l.operands), func(narrow operand) bool {
		// Most operands are inherited, and each covers itself.
		_, listed := slices.BinarySearchFunc(other.operands, narrow, compareOperands)
		return !listed && !slices.ContainsFunc(other.operands, func(wide operand) bool { return l.covers(wide.value, narrow.value) })
	})
}

func (l limit) within(parent limit) bool {
	if l.shape == noneOf {
		return len(parent.covered(l)) == len(parent.operands)
	}
	return len(l.covered(parent)) == len(l.operands)
}

func (l limit) meet(other limit) (limit, bool) {
	if l.shape == noneOf {
		all := slices.Concat(l.operands, other.operands)
		mixed := slices.ContainsFunc(all, func(o operand) bool { return kindOf(o.json[0]) != kindOf(all[0].json[0]) })
		return l.with(all), !mixed
	}
	both := l.with(slices.Concat(l.covered(other), other.covered(l)))
	return both, len(both.operands) > 0
}

// checkValues tries the values that an `equals` or `one_of` lists against parent.
func (l limit) checkValues(parent rule, w *work) *Error {
	if l.name != "equals" && l.name != "one_of" {
		return nil
	}
	for _, o := range l.operands {
		if err := parent.check(value{json: []byte(o.json), work: w}); err != nil {
			return w.explain(problem("lists %s, which the parent denies", printable(o.json)).
				hint("%s", strings.Replace(err.Hint, "the grant", "the parent", 1)))
		}
	}
	return nil
}
