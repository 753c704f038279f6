package ledger

import (
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

func TestEntriesAreFiledUnderWhoseTheyAre(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.ok(w.store.Exclusive(t.Context(), func(tx *store.Tx) error {
			for id, d := range map[string][2]string{"d1": {"solo", "ann"}, "d2": {"shared", "ann"}, "d3": {"shared", "bob"}, "d4": {"lead", "ann"}} {
				w.ok(tx.AddDelegation(store.Delegation{ID: id, Path: id, Agent: d[0], Subject: d[1], RefreshHash: []byte{}}))
			}
			return tx.AddParty(store.Party{DID: "lead", Kind: api.Lead, Name: "boss"})
		}))
		stop := func(kind revocation.Kind, target string) event.Event {
			return event.Event{Stop: &event.Stop{Entry: revocation.Entry{Kind: kind, Target: target}}}
		}
		cases := []struct {
			event.Event
			want string // agent, subject, verifier and tool
		}{
			{event.Event{Approval: &event.Approval{ID: "apr", Delegation: "d1", Tool: "pay/send"}}, "solo ann pay pay/send"},
			{event.Event{Approval: &event.Approval{ID: "sta", Step: "standing", Lead: "boss", Tool: "pay/send"}}, "lead  pay pay/send"},
			{event.Event{Approval: &event.Approval{ID: "sta", Step: "withdrawn"}}, "lead  pay pay/send"},
			{event.Event{Resumption: &api.Resumption{Kind: revocation.Agent, Target: "solo"}}, "solo ann  "},
			{event.Event{Enrolment: &api.Enrolment{Kind: api.Person, Name: "ann"}}, " ann  "},
			{stop(revocation.Delegation, "d3"), "shared bob  "},
			{stop(revocation.Delegation, "removed"), "   "},
			{stop(revocation.Agent, "solo"), "solo ann  "},
			{stop(revocation.Agent, "shared"), "shared   "},
			{stop(revocation.Agent, "lead"), "lead   "},
		}
		// More than one call takes, so that it must say how far it came.
		backlog := slices.Repeat([]event.Event{stop(revocation.All, "")}, fileSteps*runLength)
		for _, c := range cases {
			backlog = append(backlog, c.Event)
		}
		for i := range backlog {
			backlog[i].Time = epoch
		}
		w.record(backlog...)
		for _, want := range []int{fileSteps * runLength, len(backlog)} {
			if filed, size, err := w.replica().File(t.Context()); err != nil || int(filed) != want || int(size) != len(backlog) {
				t.Fatalf("%d of %d are filed, want %d: %v", filed, size, want, err)
			}
		}
		for i, e := range w.all()[fileSteps*runLength:] {
			if got := strings.Join([]string{e.Agent, e.Subject, e.Verifier, e.Tool}, " "); got != cases[i].want {
				t.Errorf("%s: got %q, want %q", e.Body, got, cases[i].want)
			}
		}
	})
}
