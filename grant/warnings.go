package grant

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

// A Warning points at something in a grant that is valid but surely unmeant.
type Warning struct {
	// Field is a dotted path into the grant.
	Field   string `json:"field"`
	Message string `json:"message"`
	// Hint says what to do.
	Hint string `json:"hint"`
}

// Warnings lists the costs that limit nothing, the budgets that nothing is
// charged to, an `onward` that leads nowhere, approvers who are not asked, and the
// tools and cases that no call can pass or that never count.
func (g Grant) Warnings() []Warning {
	warnings := slices.Concat(g.budgetWarnings(), g.onwardWarnings(), g.terms.tools.approverWarnings())
	w := new(work)
	for _, id := range g.Tools() {
		warnings = append(warnings, g.terms.tools[id].warnings("tools."+id, w)...)
	}
	return warnings
}

func (g Grant) budgetWarnings() (warnings []Warning) {
	charged := map[string]bool{callsBudget: true}
	for _, id := range g.Tools() {
		for _, name := range sortedKeys(g.terms.tools[id].cost) {
			if _, limited := g.terms.budget[name]; !limited && !charged[name] {
				warnings = append(warnings, Warning{
					"tools." + id + ".cost." + name, "there is no budget named " + name + ", so this cost limits nothing",
					"add it under budget, or use one of the grant's budgets: " + listing(sortedKeys(g.terms.budget)),
				})
			}
			charged[name] = true
		}
	}
	for _, name := range sortedKeys(g.terms.budget) {
		if !charged[name] {
			warnings = append(warnings, Warning{
				"budget." + name, "no tool has a cost in " + name + ", so this budget limits nothing",
				"give the tools that spend it a cost, such as cost: {" + name + ": amount}",
			})
		}
	}
	return warnings
}

func (t tool) warnings(field string, w *work) (warnings []Warning) {
	if bytes.Contains(t.appendJSON(nil), []byte("${user.")) {
		warnings = append(warnings, Warning{field, "${user.…} is plain text here", "it is filled in only in a provider's permissions"})
	}
	if why := t.args.conflict(w); why != "" {
		return append(warnings, Warning{field + ".args", "no call can pass: " + why, "to exclude the tool, write cases: []"})
	}
	for i, c := range t.cases {
		field := field + ".cases." + strconv.Itoa(i)
		if why := t.conflictWith(c, w); why != "" {
			warnings = append(warnings, Warning{
				field, "this case can never hold: " + why,
				"a call must pass the tool's own args and the case's, and each refuses unnamed arguments unless it has other_args: allow",
			})
			continue
		}
		if name := t.args.blindGlobs(c.args); name != "" {
			warnings = append(warnings, Warning{
				field + ".args." + name, "the tool's own path_not_match does not see the words of this case's command",
				"put path_not_match beside command, in the case",
			})
		}
		cheaper := slices.IndexFunc(t.cases, func(other toolCase) bool {
			return max(t.demand, other.demand) < c.demand && c.args.within(other.args, argsKeys, w) == nil
		})
		if cheaper >= 0 {
			warnings = append(warnings, Warning{
				field, fmt.Sprintf("its demand of %s never applies, since cases.%d allows the same calls for less", c.demand, cheaper),
				"the least demanding case counts, in any order; tighten the other one",
			})
		}
	}
	return warnings
}

func (t tool) conflictWith(c toolCase, w *work) string {
	if why := c.args.conflict(w); why != "" {
		return why
	}
	if both, ok := t.args.meet(c.args); ok {
		return both.conflict(w)
	}
	for _, m := range t.args.membersWith(c.args) {
		alone := func(o object) object {
			named, _ := o.member(m)
			return object{stated: true, members: []member{named}}
		}
		if _, ok := alone(t.args).meet(alone(c.args)); !ok {
			return "it and the tool's own args disagree on " + quote(m.name)
		}
	}
	return ""
}

// blindGlobs names an argument that is a shell line to a case, and plain text to o's path_not_match.
func (o object) blindGlobs(inCase object) string {
	for _, m := range inCase.members {
		if own, _ := o.member(m); m.rule.has("command") && !m.rule.has("path_not_match") && own.rule.has("path_not_match") && !own.rule.has("command") {
			return m.name
		}
	}
	return ""
}

// conflict says why no object can pass o. It may miss a reason.
func (o object) conflict(w *work) string {
	for _, m := range o.members {
		if m.isRequired() && !m.rule.passesNull() {
			if why := m.rule.conflict(w); why != "" {
				return "for " + quote(m.name) + ", " + why
			}
		}
	}
	return ""
}

func (r rule) conflict(w *work) string {
	var numeric, textual string
	for _, l := range r.limits {
		switch {
		case l.shape == anyOf && len(l.operands) == 0:
			return l.name + " lists nothing"
		case l.listsValues():
			passes := func(o operand) bool { return r.check(value{json: []byte(o.json), work: w}) == nil }
			if !slices.ContainsFunc(l.operands, passes) && w.explain(nil) == nil {
				return "the other keywords refuse all that " + l.name + " lists"
			}
		case l.name == "min" || l.name == "max":
			numeric = l.name
		case l.name != "none_of":
			textual = l.name
		}
	}
	if numeric != "" && textual != "" {
		return numeric + " needs a number, and " + textual + " refuses one"
	}
	if least, most := r.operands("min"), r.operands("max"); least != nil && most != nil &&
		least[0].value.(decimal.Decimal).GreaterThan(most[0].value.(decimal.Decimal)) {
		return "min is above max"
	}
	return strings.Replace(r.fields.conflict(w), "for ", "for its field ", 1)
}
