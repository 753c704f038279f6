package event

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mandat/mandat/internal/wire/api"
)

// What an entry can be signed with.
const (
	withKey     = "key"
	withPasskey = "passkey"
)

// NewEntry returns an event as lists show it.
func NewEntry(index int64, topic Topic, e Event) Entry {
	entry := Entry{Index: index, Topic: topic, Event: e.WithoutProofs()}
	if e.Approval != nil && e.Approval.Step == string(api.Denied) {
		entry.Verdict = Denied
	}
	if (e.Approval != nil && e.Approval.Signed != nil) || (e.Passkey != nil && e.Passkey.Signed != nil) {
		entry.SignedWith = withPasskey
	} else if e.Proof != "" && e.Decision == nil {
		entry.SignedWith = withKey
	}
	return entry
}

// IsApprovalID reports whether text is the id of a request, a plan or a standing approval.
func IsApprovalID(text string) bool {
	return api.ApprovalID.Matches(text) || api.PlanID.Matches(text) || api.StandingID.Matches(text)
}

// Reference is what the entry is looked up by: its id, or else its index.
func (e Entry) Reference() string { return cmp.Or(e.ID, strconv.FormatInt(e.Index, 10)) }

// Who names the agent that the entry concerns, if there is one.
func (e Entry) Who() string {
	name := e.Name
	switch ev := e.Event; {
	case name != "":
	case ev.Approval != nil && e.Delegation == "":
		name = ev.Approval.Lead
	case ev.Stop != nil || ev.Repeat != nil:
		name = cmp.Or(ev.Stop, ev.Repeat).Name
	case e.Agent == "":
	case ev.Resumption != nil:
		name = ev.Resumption.Name
	case ev.Enrolment != nil:
		name = ev.Enrolment.Name
	case ev.Change != nil:
		name = ev.Change.Party().Name
	}
	return cmp.Or(name, e.Agent)
}

// For names whom that agent acts for: a user, or a lead that acts for itself.
func (e Entry) For() string { return cmp.Or(e.SubjectName, e.Subject) }

// Line is the event's Summary, and says who did it where that is not the agent or a verifier.
func (e Entry) Line() (what, detail string) {
	what, detail = e.Event.Summary()
	switch by := cmp.Or(e.Event.Person, e.Actor); {
	case e.Event.Delegation != nil && e.ParentName != "":
		what = "from " + e.ParentName
	case slices.Contains([]Kind{KindDecision, KindDelegation, KindReissue, KindApproval, KindMandate, KindConnection}, e.Kind):
	case by != "":
		what += ", by " + by
	case e.Kind == KindStop && e.Event.By != "" && e.Delegation != "":
		what += ", closed by an agent"
	}
	return what, detail
}
