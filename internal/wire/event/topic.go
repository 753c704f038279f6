package event

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// Kind names the member of an Event that is set.
type Kind string

// The kinds of event.
const (
	KindEnrolment    Kind = "enrolment"
	KindChange       Kind = "change"
	KindProvider     Kind = "provider"
	KindDelegation   Kind = "delegation"
	KindMandate      Kind = "mandate"
	KindReissue      Kind = "reissue"
	KindDecision     Kind = "decision"
	KindApproval     Kind = "approval"
	KindPasskey      Kind = "passkey"
	KindConnection   Kind = "connection"
	KindSignal       Kind = "signal"
	KindStop         Kind = "stop"
	KindRepeat       Kind = "repeat"
	KindConfirmation Kind = "confirmation"
	KindResumption   Kind = "resumption"
	KindKey          Kind = "key"
	KindResealing    Kind = "resealing"
	KindRestore      Kind = "restore"
	KindRemoval      Kind = "removal"
	// KindOther is an event that this version cannot tell apart.
	KindOther Kind = "other"
)

// Kinds are those that a list can ask for.
var Kinds = []Kind{
	KindEnrolment, KindChange, KindDelegation, KindDecision, KindApproval, KindStop, KindRepeat, KindConfirmation, KindResumption,
	KindKey, KindResealing, KindRestore, KindRemoval, KindReissue, KindConnection, KindMandate, KindSignal, KindProvider, KindPasskey,
}

// Topic is what an event is about, which is what lists filter by.
type Topic struct {
	Time       time.Time `json:"time"`
	Kind       Kind      `json:"kind"`
	ID         string    `json:"id,omitzero"`
	Delegation string    `json:"delegation,omitzero"`
	Agent      string    `json:"agent,omitzero"`
	Subject    string    `json:"subject,omitzero"`
	Verifier   string    `json:"verifier,omitzero"`
	Tool       string    `json:"tool,omitzero"`
	Verdict    Verdict   `json:"verdict,omitzero"`
}

// Topic says what the event is about.
func (e *Event) Topic() Topic {
	t := Topic{Time: e.Time, Kind: KindOther}
	switch {
	case e.Decision != nil:
		d := e.Decision
		t = Topic{e.Time, KindDecision, d.ID, d.Delegation, d.Agent, d.Subject, d.Verifier, d.Tool, d.Verdict}
		if d.Time.Before(e.Time) { // it may have waited in a spool
			t.Time = d.Time
		}
	case e.Delegation != nil:
		d := e.Delegation
		t.Kind, t.ID, t.Delegation, t.Agent, t.Subject = KindDelegation, d.ID, d.ID, d.Agent, d.Subject
	case e.Mandate != nil:
		t.Kind, t.ID, t.Agent, t.Subject = KindMandate, e.Mandate.ID, e.Mandate.Lead, e.Mandate.Subject
	case e.Reissue != nil:
		t.Kind, t.Delegation, t.Agent, t.Subject = KindReissue, e.Reissue.Delegation, e.Reissue.Agent, e.Reissue.Subject
	case e.Approval != nil:
		a := e.Approval
		t.Kind, t.ID, t.Delegation, t.Subject, t.Tool = KindApproval, a.ID, a.Delegation, a.Subject, a.Tool
		t.Verifier, _, _ = strings.Cut(a.Tool, "/")
	case e.Passkey != nil:
		t.Kind, t.ID, t.Subject = KindPasskey, e.Passkey.ID, e.Passkey.Subject
	case e.Connection != nil:
		c := e.Connection
		t.Kind, t.Delegation, t.Agent, t.Subject, t.Verifier = KindConnection, c.Delegation, c.Agent, c.Subject, c.Verifier
	case e.Enrolment != nil:
		t.Kind = KindEnrolment
		t.party(e.Enrolment)
	case e.Change != nil:
		t.Kind = KindChange
		t.party(cmp.Or(e.Change.Before, e.Change.After, &api.Enrolment{}))
	case e.Signal != nil:
		t.Kind, t.Subject = KindSignal, e.Signal.Subject
	case e.Stop != nil:
		t.Kind, t.ID = KindStop, StopID(e.Stop.Number)
		t.target(e.Stop.Kind, e.Stop.Target)
	case e.Repeat != nil:
		t.Kind, t.ID = KindRepeat, StopID(e.Repeat.Number)
		t.target(e.Repeat.Kind, e.Repeat.Target)
	case e.Confirmation != nil:
		t.Kind, t.ID = KindConfirmation, StopID(e.Confirmation.Stop)
	case e.Resumption != nil:
		t.Kind = KindResumption
		t.target(e.Resumption.Kind, e.Resumption.Target)
	case e.Key != nil:
		t.Kind, t.ID = KindKey, e.Key.ID
	case e.Provider != nil:
		t.Kind = KindProvider
	case e.Resealing != nil:
		t.Kind = KindResealing
	case e.Restore != nil:
		t.Kind = KindRestore
	case e.Removal != nil:
		t.Kind = KindRemoval
	}
	return t
}

func (t *Topic) party(e *api.Enrolment) {
	switch e.Kind {
	case api.Lead:
		t.Agent = e.DID.String()
	case api.Person, api.PersonKey:
		t.Subject = e.Name
	}
}

func (t *Topic) target(kind revocation.Kind, target string) {
	switch kind {
	case revocation.Delegation:
		t.Delegation = target
	case revocation.Agent:
		t.Agent = target
	case revocation.Subject:
		t.Subject = target
	}
}

// StopID is the id that a stop and its confirmation share.
func StopID(number uint64) string { return "stop_" + strconv.FormatUint(number, 10) }

// IsStopID reports whether text has the form of a [StopID].
func IsStopID(text string) bool {
	number, err := strconv.ParseUint(strings.TrimPrefix(text, "stop_"), 10, 64)
	return err == nil && StopID(number) == text
}
