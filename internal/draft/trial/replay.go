package trial

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/journal"
)

// Every denial is counted, but a report shows only so much.
const (
	maxDenialGroups = 100
	maxGroupCalls   = 5
	maxValueBytes   = 4 << 10
)

// A Replay is what a grant says to a journal.
type Replay struct {
	Allowed int `json:"allowed"`
	// Confirmed counts the calls that need a confirmation or an approval.
	Confirmed int `json:"confirmed"`
	Denied    int `json:"denied"`
	// Skipped counts lines, which are none of the above.
	Skipped int      `json:"skipped"`
	Denials []*Group `json:"denials"`

	// DeniedBefore counts the denied calls that their own grant had denied too.
	DeniedBefore int `json:"-"`

	groups map[denialKey]*Group
}

// A Group is the calls of one tool that one rule denies.
type Group struct {
	Tool string `json:"tool,omitzero"`
	Denial
	Count int          `json:"count"`
	Calls []DeniedCall `json:"calls"`
}

type denialKey struct {
	tool, cause string
	rule        jsontext.Pointer
}

// A DeniedCall is where a call stands, and the value that was refused.
type DeniedCall struct {
	File     string         `json:"file"`
	Line     int            `json:"line"`
	Argument string         `json:"argument,omitzero"`
	Value    jsontext.Value `json:"value,omitzero"`
}

// HintUnstatedTier explains the denial of a call that states no tier.
const HintUnstatedTier = "a tool counts as critical unless --tier says otherwise"

// Replay tries each call against the last of the files. One that states no tier counts as unstated, or else as critical.
func (files Files) Replay(calls iter.Seq2[journal.Call, error], unstated grant.Tier) (Replay, error) {
	r := Replay{groups: map[denialKey]*Group{}}
	for call, err := range calls {
		if err != nil {
			return r, err
		}
		call.Tier = cmp.Or(call.Tier, unstated)
		switch demand, err := Try(files.Last(), call.GrantCall()); {
		case err != nil:
			r.deny(files, call, DenialOf(err))
		case demand != 0:
			r.Confirmed++
		default:
			r.Allowed++
		}
	}
	slices.SortStableFunc(r.Denials, func(x, y *Group) int { return y.Count - x.Count })
	return r, nil
}

func (r *Replay) deny(files Files, call journal.Call, d Denial) {
	if r.Denied++; call.DeniedByGrant() {
		r.DeniedBefore++
	}
	key := denialKey{tool: call.Tool, rule: d.Rule.Pointer}
	switch {
	case d.Reason == "tier" && call.Tier == 0:
		// One cause, whatever the tool.
		key.tool, d.Hint = "", "these calls state no tier, and "+HintUnstatedTier
	case d.Keyword == "" || strings.HasPrefix(d.Keyword, "other_"): // the rule does not tell these apart
		key.cause = d.Message
	}
	group := r.groups[key]
	if group == nil {
		if len(r.Denials) == maxDenialGroups {
			return
		}
		d.Rule = files.Blame(call.GrantCall())
		group = &Group{Tool: key.tool, Denial: d}
		r.groups[key], r.Denials = group, append(r.Denials, group)
	}
	if group.Count++; group.Count <= maxGroupCalls {
		shown := DeniedCall{call.File, call.Line, d.Argument, call.Value(d.Argument)}
		if len(shown.Value) > maxValueBytes {
			shown.Value = nil
		}
		group.Calls = append(group.Calls, shown)
	}
}
