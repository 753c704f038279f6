package audit_test

import (
	"slices"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestAResumeIsHeldToItsDelegation(t *testing.T) {
	r := newRecord(t)
	for want, c := range map[string]struct {
		at     int
		change func(*event.Event)
	}{
		"":                 {stopAt, func(*event.Event) {}},
		"had been stopped": {size, func(*event.Event) {}},
		"the log lacks":    {stopAt, func(e *event.Event) { e.Reissue.Delegation += "x" }},
		"or subject":       {stopAt, func(e *event.Event) { e.Reissue.Subject = "mallory" }},
		"consent":          {stopAt, func(e *event.Event) { e.Reissue.Consent = "" }},
		"no proof":         {stopAt, func(e *event.Event) { e.Proof = "" }},
	} {
		report := check(t, audit.Options{}, r.rewritten(did.NewKey(), func(events []event.Event) []event.Event {
			e, d := events[childAt], events[childAt].Delegation
			e.Delegation, e.Reissue = nil, &event.Reissue{Delegation: d.ID, Agent: d.Agent, Subject: d.Subject, Under: d.Parent, Consent: d.Consent}
			c.change(&e)
			return slices.Insert(events, c.at, e)
		})...)
		if want != "" {
			wantProblem(t, report, want, c.at+1)
		} else if len(report.Problems) > 0 || report.Repeated != 1 { // it has the first request's proof
			t.Errorf("a sound one: %+v", report)
		}
	}
}
