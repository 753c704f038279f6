package event

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// An Account is an entry in words, for the console and the command line alike. The
// words hold what agents and users wrote, which whoever shows them must make safe.
type Account struct {
	Headline string
	Facts    []Fact
}

// Fact is one line of an Account. Ref, if set, is the id under which there is more.
type Fact struct{ Label, Text, Ref string }

func (a *Account) add(label, text string) { a.link(label, text, "") }

func (a *Account) link(label, text, ref string) {
	if text != "" {
		a.Facts = append(a.Facts, Fact{label, text, ref})
	}
}

func (a *Account) say(format string, args ...any) { a.Headline = fmt.Sprintf(format, args...) }

// Listed is entries that are shown in a line each.
type Listed struct {
	Title   string
	Entries []Entry
}

// Parts returns the entries of the explanation of an id that each get an Account, and the lists that follow them.
func (x Explanation) Parts(id string) (told []Entry, listed []Listed) {
	if told = x.Entries; api.PlanID.Matches(id) {
		told, listed = nil, []Listed{{"The plan's steps", x.Entries}}
	}
	listed = append(listed, Listed{"Behind it", x.Causes}, Listed{"Its calls, newest first", x.Calls})
	return told, slices.DeleteFunc(listed, func(l Listed) bool { return len(l.Entries) == 0 })
}

// Account tells one of the explanation's entries.
func (x Explanation) Account(e Entry) Account {
	var a Account
	x.tellWhose(&a, e)
	switch ev := e.Event; {
	case ev.Decision != nil:
		x.tellDecision(&a, e)
	case ev.Approval != nil:
		tellStep(&a, e)
	case ev.Delegation != nil:
		x.tellDelegation(&a, e)
	case ev.Stop != nil:
		x.tellStop(&a, e)
	case ev.Enrolment != nil || ev.Change != nil:
		tellParty(&a, e)
	default:
		x.tellOther(&a, e)
	}
	if e.Event.By != "" && e.Kind != KindDecision {
		a.add("by", strings.TrimPrefix(x.actor(e)+", "+e.Event.By, e.Event.By+", "))
	}
	a.add("when", e.Time.UTC().Format("2006-01-02 15:04:05.000 UTC"))
	return a
}

// holder returns the delegation that the entries concern, if it is still kept.
func (x Explanation) holder() (d api.Delegation) {
	if x.Inspection != nil && len(x.Chain) > 0 {
		d = x.Chain[len(x.Chain)-1]
	}
	return d
}

func (x Explanation) tellWhose(a *Account, e Entry) {
	who := e.Who()
	switch {
	case x.Inspection == nil || e.Delegation == "":
	case len(x.Chain) == 1 && who == x.Lead.Name: // a sub-agent can take that name too
		who = "the lead " + who
	default:
		who += ", under the lead " + x.Lead.Name
	}
	a.link("agent", who, e.Delegation)
	switch {
	case e.SubjectName != "":
		a.add("acts for", "no user: the lead "+e.SubjectName+" acts for itself")
	case who != "":
		a.add("acts for", e.Subject)
	default:
		a.add("user", e.Subject)
	}
	if intent := x.holder().Intent; intent != "" {
		a.add("intent", intent+" (the agents' own claim)")
	}
}

// actor names whoever an event is by. A sub-agent's name is marked, since it can be any.
func (x Explanation) actor(e Entry) string {
	name := cmp.Or(e.Event.Person, e.Actor)
	if hop := x.hopOf(e.Event.By); name == "" && hop != nil {
		return "the agent " + hop.Name
	}
	return cmp.Or(name, e.Event.By, "the authority")
}

func (x Explanation) tellDelegation(a *Account, e Entry) {
	d := e.Event.Delegation
	switch {
	case d.Onward != "":
		a.say("%s got an onward hop", d.Name)
		a.link("why", "its tool calls others during a call", d.Onward)
	case d.Origin != nil:
		a.say("%s was started", d.Name)
		a.link("why", "for "+d.Origin.Words(), d.Origin.Mandate)
	case d.Parent == "":
		a.say("%s took a root", x.actor(e))
	default:
		a.say("%s delegated to %s", x.actor(e), d.Name)
	}
	if d.Bearer {
		a.add("holds", "a bearer token, which works for whoever has it")
	}
	a.add("until", stamp(d.Ends))
}

func (x Explanation) tellStop(a *Account, e Entry) {
	s := e.Event.Stop
	closed := s.Kind == revocation.Delegation && x.hopOf(e.Event.By) != nil
	a.say("%s %s %s", x.actor(e), cmp.Or(when(closed, "closed"), "stopped"), target(s.Kind, s.Name, s.Target))
	a.add("why", s.Reason)
}

// hopOf returns a key's first hop in the chain, or nil.
func (x Explanation) hopOf(key string) *api.Delegation {
	for i := 0; x.Inspection != nil && i < len(x.Chain); i++ {
		if x.Chain[i].Agent == key {
			return &x.Chain[i]
		}
	}
	return nil
}

func target(kind revocation.Kind, name, id string) string {
	switch kind {
	case revocation.All:
		return "everything"
	case revocation.Subject:
		return "all that acts for " + id
	case revocation.SigningKey:
		return "every token under the signing key " + id
	}
	return "the " + string(kind) + " " + cmp.Or(name, id)
}

func tellParty(a *Account, e Entry) {
	change, by := cmp.Or(e.Event.Change, &api.Change{After: e.Event.Enrolment}), Explanation{}.actor(e)
	switch p := change.Party(); {
	case p.Kind == api.PersonKey:
		a.say("%s signed in on a command line", p.Name)
	case p.Kind == api.Person && change.Before == nil:
		a.say("%s is on record as a person", p.Name)
	case p.Kind == api.Person:
		a.say("the roles of %s changed", p.Name)
	case change.Before == nil:
		a.say("%s enrolled the %s %s", by, p.Kind, p.Name)
	case change.After == nil:
		a.say("%s removed the %s %s", by, p.Kind, p.Name)
	case change.Before.DID != change.After.DID:
		a.say("%s gave the %s %s a new key", by, p.Kind, p.Name)
	default:
		a.say("%s changed the %s %s", by, p.Kind, p.Name)
	}
	now := settings(change.Party())
	before := now
	if change.Before != nil {
		before = settings(*change.Before)
	}
	for i, f := range now {
		if f.Text != before[i].Text {
			f.Text = cmp.Or(f.Text, "none") + " (was: " + cmp.Or(before[i].Text, "none") + ")"
		}
		a.add(f.Label, f.Text)
	}
	if change.Before != nil && change.After != nil && string(change.Before.Grant) != string(change.After.Grant) {
		a.add("ceiling", "changed; the JSON has both")
	}
	if change.Stopped > 0 {
		a.add("stopped", fmt.Sprintf("%d of its trees", change.Stopped))
	}
}

func settings(p api.Enrolment) []Fact {
	return []Fact{
		{Label: "key", Text: when(!p.DID.IsZero(), p.DID.String())},
		{Label: "proved by", Text: when(p.Kind == api.Lead, p.ProvedBy())},
		{Label: "owner", Text: p.Owner},
		{Label: "attributes", Text: p.Attributes.String()},
		{Label: "roles", Text: strings.Trim(fmt.Sprint(p.Roles), "[]")},
		{Label: "URL", Text: p.Audience},
		{Label: "bearers", Text: when(p.AcceptBearer, "accepted")},
		{Label: "Rule of Two", Text: when(p.RuleOfTwo, "on")},
	}
}

func (x Explanation) tellOther(a *Account, e Entry) {
	what, detail := e.Event.Summary()
	switch ev := e.Event; {
	case ev.Repeat != nil:
		a.say("%s also ordered the stop of %s", x.actor(e), target(ev.Repeat.Kind, ev.Repeat.Name, ev.Repeat.Target))
		a.add("why", ev.Repeat.Reason)
		a.add("effect", fmt.Sprintf("none: stop %d stood already", ev.Repeat.Number))
	case ev.Resumption != nil:
		a.say("%s lifted the stop of %s", x.actor(e), target(ev.Resumption.Kind, ev.Resumption.Name, ev.Resumption.Target))
		a.add("effect", "it can get new delegations; no stopped chain comes back")
	case ev.Confirmation != nil:
		a.say("%s", what)
		for _, v := range ev.Confirmation.Verifiers {
			how := cmp.Or(when(v.Acknowledged, "acknowledged"), "lease ended")
			a.add("verifier", fmt.Sprintf("%s: %s after %.1f ms (process %s)", v.Verifier, how, v.Millis, v.Instance))
		}
	case ev.Passkey != nil:
		a.say("%s %s the passkey \"%s\" of %s", x.actor(e), ev.Passkey.Step, ev.Passkey.Name, ev.Passkey.Owner)
		a.add("why", ev.Passkey.Reason)
		if ev.Passkey.Signed != nil {
			a.link("confirmed", "with a passkey that they had already", ev.Passkey.Signed.Passkey)
		}
	case ev.Reissue != nil:
		a.say("%s resumed the durable delegation %s", x.actor(e), e.Who())
		a.link("under", "the parent's token", ev.Reissue.Under)
	case ev.Mandate != nil:
		a.say("%s", what)
		a.add("app", strings.TrimSpace(ev.Mandate.ClientName+" (its own claim)"))
		a.add("returns to", ev.Mandate.RedirectURI)
		if ev.Mandate.Bearer {
			a.add("holds", "a bearer token, of which the page warned")
		}
	case ev.Connection != nil:
		a.say("%s %s", what, detail)
		if ev.Connection.Step == Lapsed {
			a.add("why", "the provider refused the refresh token")
		}
	case ev.Signal != nil:
		a.say("%s sent a signal", ev.Signal.Provider)
		a.add("signal", what)
		a.link("effect", detail, when(ev.Signal.Stop != 0, StopID(ev.Signal.Stop)))
	case ev.Provider != nil:
		a.say("a replica started with other settings for the %s", what)
		a.add("changes", detail)
	case ev.Key != nil:
		a.say("%s", what)
		a.add("key", ev.Key.DID)
	case ev.Resealing != nil:
		a.say("%s", what)
		a.add("log key", cmp.Or(when(ev.Resealing.NewLogKey, "replaced"), "kept"))
	case ev.Restore != nil:
		a.say("the records were restored")
		a.add("from", cmp.Or(when(ev.Restore.Backup.IsZero(), "the database as it was found"), "a backup of "+stamp(ev.Restore.Backup)))
		a.add("effect", what+"; every chain has ended, and entries that came after that state are lost")
	case ev.Removal != nil:
		var removed int64
		for _, run := range ev.Removal.Ranges {
			removed += run[1] - run[0]
		}
		a.say("retention removed %s", what)
		a.add("entries", fmt.Sprintf("%d; their hashes stay", removed))
	default:
		a.say("an entry of a kind that this version does not know")
	}
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
