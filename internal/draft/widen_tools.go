package draft

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/strictjson"
)

// mendTool makes one change to the rule that denied the call, if there is one
// to make. It returns the case that the next changes must keep to, or -1.
func (w *widener) mendTool(denial *grant.Error, pinned int) int {
	path := ruleOf(denial)
	if len(path) < 3 {
		return pinned
	}
	own := keyPath{"tools", w.call.Tool}
	switch {
	case path[1] != w.call.Tool: // changing a pattern's entry would widen other tools
		if canName("tools", w.call.Tool) {
			w.set(own, toJSON(w.find(path[:2])))
			w.note(change{path: own, what: "copied from " + path[1]})
		}
	case len(path) == 3 && path[2] == "cases":
		w.admit(path)
	case path[2] == "cases" && pinned < 0 && len(path) > 4:
		if pinned = w.pin(path[:3], path[3]); w.err == nil {
			w.mendCase(pinned)
		}
	default:
		w.mendRule(path)
	}
	return pinned
}

func ruleOf(denial *grant.Error) keyPath {
	return slices.Collect(jsontext.Pointer(denial.Rule).Tokens())
}

func (w *widener) mendCase(i int) {
	if denial, ok := errors.AsType[*grant.Error](w.caseDenial(i, w.call.GrantCall())); ok {
		w.mendTool(denial, i)
	}
}

// admit gives an excluded tool one case, drafted from the call.
func (w *widener) admit(cases keyPath) {
	var seen seenObject
	seen.add(w.learner(), site{tool: w.call.Tool}, w.call.Args)
	var text writer
	text.object("", "args", seen.object(w.fresh))
	if c, err := parseDocument(string(text.text)); err == nil && len(w.operands(cases)) == 0 {
		w.add(cases, toJSON(c.root))
		w.note(change{path: cases, what: "the tool was ruled out", undoes: true})
	}
}

// learner is for drafting a rule from the call at hand.
func (w *widener) learner() *learner {
	l := newLearner(0)
	l.judge, l.tight, l.at = w.fresh.judge, true, placeOf(w.call)
	return l
}

// A writtenCase is a case as the file has it.
type writtenCase struct {
	Args      jsontext.Value `json:"args,omitzero"`
	OtherArgs string         `json:"other_args,omitzero"`
	Confirm   bool           `json:"confirm,omitzero"`
	Approvals float64        `json:"approvals,omitzero"`
}

func (c writtenCase) asksMoreThan(other writtenCase) bool {
	return c.Approvals > other.Approvals || other.Approvals == 0 && c.Confirm && !other.Confirm
}

// pin returns the case to widen. That is the nearest, unless another asks more
// of people: widening it could then spare a call the approval that it needs now.
// So a copy is widened, which asks the most.
func (w *widener) pin(cases keyPath, nearest string) int {
	var all []writtenCase
	i, err := strconv.Atoi(nearest)
	if w.err = errors.Join(w.err, err, json.Unmarshal(list(w.operands(cases)), &all)); w.err != nil {
		return -1
	}
	twin := all[i]
	for _, c := range all {
		if c.asksMoreThan(twin) {
			twin.Confirm, twin.Approvals = c.Confirm, c.Approvals
		}
	}
	if !twin.asksMoreThan(all[i]) {
		return i
	}
	what := fmt.Sprintf("a copy of case %d that asks as much of people as any case", i+1)
	for _, c := range w.changes {
		if c.what == what && slices.Equal(c.path.parent(), cases) {
			i, _ = strconv.Atoi(c.path.last()) // as written below
			return i
		}
	}
	w.add(cases, encode(twin))
	w.note(change{path: cases.to(strconv.Itoa(len(all))), what: what})
	return len(all)
}

// caseDenial judges the call by one of its tool's cases alone.
func (w *widener) caseDenial(i int, call grant.Call) error {
	at := keyPath{"tools", call.Tool, "cases", strconv.Itoa(i)}
	alone, err := grantOf(call.Tool, toJSON(w.find(at)))
	if err == nil {
		err = alone.Allows(grant.Call{Tool: call.Tool, Args: call.Args})
	}
	if denial, ok := errors.AsType[*grant.Error](err); ok && denial.Rule != "" {
		tool := string(jsontext.Pointer("/tools").AppendToken(call.Tool))
		denial.Rule = tool + "/cases/" + at.last() + strings.TrimPrefix(denial.Rule, tool)
	}
	return err
}

// valuesAt returns the values of the call that the rule at path judges.
func (w *widener) valuesAt(path keyPath) (values []jsontext.Value, at site) {
	values, at = []jsontext.Value{w.call.Args}, site{tool: w.call.Tool}
	for rest := path[2:]; len(rest) > 0; rest = rest[1:] {
		each, name := rest[0] == "each", ""
		if !each && len(rest) > 1 {
			if rest, name = rest[1:], rest[1]; len(rest) == len(path)-3 && path[2] == "cases" {
				continue
			}
			at = at.member(name)
		}
		var inner []jsontext.Value
		for _, value := range values {
			for key, child := range children(value) {
				if each && value.Kind() == '[' || !each && value.Kind() == '{' && key == name {
					inner = append(inner, child)
				}
			}
		}
		values, at.inList = inner, at.inList || each
	}
	return values, at
}

// mendRule changes the keyword at path, which the file may not have.
func (w *widener) mendRule(path keyPath) {
	values, at := w.valuesAt(path.parent())
	switch keyword := path.last(); keyword {
	case "optional", "nullable":
		w.set(path, encode(true))
		w.note(change{path: path, what: "now " + keyword})
	case "other_args", "other_fields":
		w.addMembers(path.parent().to(strings.TrimPrefix(keyword, "other_")), values, at)
	case "absent":
		if entries, err := parseDocument(w.member(at, values)); err == nil {
			w.set(path.parent(), toJSON(entries.root.Content[1]))
			w.note(change{path: path.parent(), what: "it had to be absent", undoes: true})
		}
	default:
		mend := menders[keyword]
		for _, value := range values {
			if mend == nil || value.Kind() == 'n' || w.holds(path, value) {
				continue
			}
			mend(w, path, at, value)
			return // the next denial says whether more is needed
		}
	}
}

// holds reports whether a value passes the keyword at path.
func (w *widener) holds(path keyPath, value jsontext.Value) bool {
	n := w.find(path)
	return n == nil || w.passesBeside(path, toJSON(n), value)
}

// passesBeside judges a value by other operands. Beside command, path_not_match means more.
func (w *widener) passesBeside(path keyPath, operands, value jsontext.Value) bool {
	rule := fmt.Sprintf("%q:%s", path.last(), operands)
	if n := w.find(path.parent().to("command")); n != nil && path.last() == "path_not_match" {
		rule += `,"command":` + string(toJSON(n))
	}
	return w.fresh.passesAll(rule, value)
}

// addMembers names the members of objects that the mapping at path lacks.
func (w *widener) addMembers(path keyPath, objects []jsontext.Value, at site) {
	unnamed := map[string][]jsontext.Value{}
	var names []string
	for _, object := range objects {
		for name, value := range children(object) {
			if object.Kind() != '{' || w.find(path.to(name)) != nil {
				continue
			}
			if unnamed[name] == nil {
				names = append(names, name)
			}
			unnamed[name] = append(unnamed[name], value)
		}
	}
	cannotName := func(name string) bool { return len(name) > maxNameBytes || looksSecret(name) || w.clashes(path, name) }
	if len(names) > maxMembers || slices.ContainsFunc(names, cannotName) {
		return
	}
	for _, name := range names {
		text, what := w.member(at.member(name), unnamed[name]), "new, and optional"
		if strings.Contains(text, "# "+flag) {
			what += ", and left " + flag
		}
		w.put(path, text)
		w.note(change{path: path.to(name), what: what})
	}
}

// clashes reports whether the mapping at path has name in another letter case.
func (w *widener) clashes(path keyPath, name string) bool {
	if n := w.find(path); n != nil {
		for named := range children(toJSON(n)) {
			if strictjson.Fold(named) == strictjson.Fold(name) {
				return true
			}
		}
	}
	return false
}

// member drafts an optional member from its values in one call.
func (w *widener) member(at site, values []jsontext.Value) string {
	l, seen := w.learner(), seenValue{site: at}
	for _, value := range values {
		seen.add(l, value)
	}
	var text writer
	text.member("", Member{Name: at.name, Optional: true, Rule: seen.rule(l, false)})
	return string(text.text)
}
