package draft

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/journal"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	maxTools     = 2000     // as many as a grant holds, and as many scopes
	maxArgsBytes = 16 << 20 // as much as a grant judges
	// memoryBytes is shared by all that is remembered of the calls. It is a hundred
	// times what a grant can say. What finds no room in it is left open, and flagged.
	memoryBytes = 32 << 20
)

// ErrAllDenied means that a journal has calls, but none to draft from.
var ErrAllDenied = errors.New("every call in the journal was denied")

var errTooManyTools = fmt.Errorf("the calls name more than %d tools or scopes, which no grant holds", maxTools)

// FromCalls drafts a grant in one pass. It leaves out the calls that were
// denied. A call that states no tier counts as unstated, or else as critical.
func FromCalls(calls iter.Seq2[journal.Call, error], unstated grant.Tier) (Draft, error) {
	l := newLearner(unstated)
	var denied lines
	for call, err := range calls {
		if err != nil {
			return Draft{}, err
		}
		if call.Verdict == journal.Denied {
			denied.add(placeOf(call))
		} else if err := l.add(call); err != nil {
			return Draft{}, err
		}
	}
	d := l.draft()
	switch {
	case l.calls == 0 && len(d.Notes) > 0:
		return d, errors.New(d.Notes[0])
	case l.calls == 0 && denied.n > 0:
		return d, ErrAllDenied
	case l.calls == 0:
		return d, journal.ErrNoCalls
	case denied.n > 0:
		d.Notes = slices.Insert(d.Notes, 0, fmt.Sprintf("Left out as denied: %s. To allow them, draft with --from GRANT.", denied))
	}
	return d, nil
}

// A learner remembers a bounded summary of calls.
type learner struct {
	judge
	room int
	// tight lists whom the calls acted on even if nothing repeats, as a widening must.
	tight bool
	at    place // of the call being read

	calls, untiered int
	tier, unstated  grant.Tier
	scope           map[string]bool
	tools           map[string]*seenObject
	confirmed       lines
	impossible      map[string]*lines // by cause
}

func newLearner(unstated grant.Tier) *learner {
	return &learner{
		judge: judge{}, room: memoryBytes, unstated: unstated,
		scope: map[string]bool{}, tools: map[string]*seenObject{}, impossible: map[string]*lines{},
	}
}

// take reserves memory, if there is any left.
func (l *learner) take(bytes int) bool {
	l.room = max(l.room-bytes, -1)
	return l.room >= 0
}

// tierOf counts as a verifier does: a call of scopes alone needs no tier.
func tierOf(call journal.Call, unstated grant.Tier) grant.Tier {
	if call.Tool == "" {
		return call.Tier
	}
	return cmp.Or(call.Tier, unstated, grant.Critical)
}

func (l *learner) add(call journal.Call) error {
	l.at = placeOf(call)
	if cause := l.obstacle(call); cause != "" {
		entry(l.impossible, cause).add(l.at)
		return nil
	}
	l.calls++
	l.tier = max(l.tier, tierOf(call, l.unstated))
	for _, scope := range call.Scope {
		l.scope[scope] = true
	}
	if call.Verdict == journal.Confirmed {
		l.confirmed.add(l.at)
	}
	if call.Tool != "" {
		if call.Tier == 0 {
			l.untiered++
		}
		entry(l.tools, call.Tool).add(l, site{tool: call.Tool}, call.Args)
	}
	if max(len(l.tools), len(l.scope)) > maxTools {
		return fmt.Errorf("%s: %w", l.at, errTooManyTools)
	}
	return nil
}

// obstacle says why no draft can allow a call.
func (l *learner) obstacle(call journal.Call) string {
	switch {
	case call.Tool != "" && l.tools[call.Tool] == nil && !canName("tools", call.Tool):
		return "a grant cannot name the tool"
	case slices.ContainsFunc(call.Scope, func(scope string) bool { return !l.scope[scope] && !canName("scope", scope) }):
		return "a grant cannot name the scope"
	case len(call.Args) > maxArgsBytes:
		return "the arguments are too large for any grant"
	case len(call.Args) > 0 && strictjson.Check(call.Args) != nil:
		return "two parsers could read the arguments differently"
	}
	return ""
}

// canName refuses a tool that ends in *, which a grant would take for a pattern.
func canName(field, name string) bool {
	_, err := grant.Parse(encode(map[string]string{field: name}))
	return err == nil && (field != "tools" || !strings.HasSuffix(name, "*")) && !markedSecret().MatchString(name)
}

func (l *learner) draft() Draft {
	d := Draft{Source: wording.Count(l.calls, "call"), Tier: l.tier, TierWhy: "the highest seen", Scope: slices.Sorted(maps.Keys(l.scope))}
	if l.untiered > 0 && l.unstated == 0 {
		d.TierWhy = fmt.Sprintf("the tier of %s is not stated, and so counts as critical; --tier says otherwise", wording.Count(l.untiered, "call"))
	}
	for _, cause := range slices.Sorted(maps.Keys(l.impossible)) {
		d.Notes = append(d.Notes, refusal(*l.impossible[cause], cause))
	}
	for _, id := range slices.Sorted(maps.Keys(l.tools)) {
		tool := Tool{ID: id, Why: wording.Count(l.tools[id].n, "call"), Args: l.tools[id].object(l)}
		tool.Cases = branch(&tool.Args)
		d.Tools = append(d.Tools, tool)
		Rule{Fields: &tool.Args}.visit(id, func(name string, r Rule) {
			if r.refused.n > 0 {
				d.Notes = append(d.Notes, refusal(r.refused, name+" "+r.cause))
			}
		})
	}
	if l.confirmed.n > 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("Needed a person's yes: %s. This draft asks for none; add confirm or approvals.", l.confirmed))
	}
	return d
}

func refusal(calls lines, cause string) string {
	return fmt.Sprintf("Cannot pass: %s, as %s.", calls, cause)
}

// entry returns a map's value, which it makes if need be.
func entry[T any](m map[string]*T, key string) *T {
	if m[key] == nil {
		m[key] = new(T)
	}
	return m[key]
}
