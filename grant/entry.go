package grant

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A ToolEntry is what a grant says of a tool. It is for showing a grant and
// for preparing a call; only [Grant.Allows] decides one.
type ToolEntry struct {
	// Key is the tool's id, or the pattern that covers it.
	Key string
	// Args has each argument that the entry names, and for it each keyword
	// with its operand as JSON: Args["amount"]["max"] is "500".
	Args map[string]map[string]string
	// OtherArgs reports whether a call may send arguments that Args does not name.
	OtherArgs bool
	// Cost has a decimal, or the dotted path of the argument that holds one, by budget.
	Cost map[string]string
	// Approvals is how many people must approve a call.
	Approvals int
	// Confirm reports `confirm`. Approvals is then zero.
	Confirm bool
	// Approvers may give the approvals, those of the cases too. It is nil if the entry
	// names none. If it names any, `confirm` needs the approval of one of them.
	Approvers Approvers
	// Cases are the ways to call the tool, without Key, Cost, Approvers or Onward. It is nil if the
	// entry has none, and empty if the tool is excluded.
	Cases []ToolEntry
	// Onward lists what the tool may call for its caller: see [Grant.Onward].
	Onward []string
	// OnwardTTL is how long it may do so, or zero if that ends with the call.
	OnwardTTL time.Duration
}

// Entry returns the one entry that applies to a tool: its own, or else the
// longest pattern's. It returns false if g names neither.
func (g Grant) Entry(tool string) (ToolEntry, bool) {
	key, found := g.terms.tools.bestKey(tool)
	if !found {
		return ToolEntry{}, false
	}
	t := g.terms.tools[key]
	entry := toolCase{t.args, t.demand}.entry()
	entry.Key, entry.Cost, entry.Approvers = key, map[string]string{}, slices.Clone(t.approvers)
	if len(t.onward.tools) > 0 {
		entry.Onward, entry.OnwardTTL = slices.Clone(t.onward.tools), t.onward.ttl
	}
	for budget, p := range t.cost {
		entry.Cost[budget] = cmp.Or(p.argument, p.fixed)
	}
	if t.hasCases {
		entry.Cases = make([]ToolEntry, len(t.cases))
		for i, c := range t.cases {
			entry.Cases[i] = c.entry()
		}
	}
	return entry, true
}

func (c toolCase) entry() ToolEntry {
	entry := ToolEntry{Args: map[string]map[string]string{}, OtherArgs: c.args.isOpen(), Confirm: c.demand == Confirm}
	if !entry.Confirm {
		entry.Approvals = c.demand.Approvals()
	}
	for _, m := range c.args.members {
		var written map[string]jsontext.Value
		if err := json.Unmarshal(m.appendJSON(nil), &written); err != nil {
			panic("grant: an argument's own JSON did not parse")
		}
		entry.Args[m.name] = map[string]string{}
		for keyword, operand := range written {
			entry.Args[m.name][keyword] = string(operand)
		}
	}
	return entry
}
