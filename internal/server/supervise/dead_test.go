package supervise_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

func (w *world) decisions() []event.Entry {
	page, err := client.Call(w.t.Context(), w.admin, event.List, event.Query{Kind: event.KindDecision})
	w.must(err)
	return page.Entries
}

func TestAYearOldTokenCannotFillTheRecord(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	w := newWorld(t, func(c *issuer.Config) { c.Now = now })
	w.admin.Now = now
	lead := w.Lead("lead", "tools: {host/a: {}}")
	askers := []asker{w.asker(lead), w.asker(w.child(lead, "child", "{}"))}
	_, err := client.Call(t.Context(), w.admin, api.Remove, api.PartyName{Kind: api.Lead, Name: "lead"})
	w.must(err)
	ahead.Add(int64(365 * 24 * time.Hour))
	ask := func(a asker, question api.Evaluation) {
		verdict, err := a.client.Evaluate(t.Context(), a.token, question)
		if reason := verdict.Context.Reason; err != nil || verdict.Allowed || (reason != "expired" && reason != "revoked") {
			t.Fatalf("got %+v: %v", verdict, err)
		}
	}
	for i := range 40 {
		question := askers[i%2].question("a")
		if i%4 == 0 {
			question.Context.Refused = "policy"
		}
		ask(askers[i%2], question)
	}
	resp, err := http.Get(w.URL + "/metrics")
	w.must(err)
	page, _ := io.ReadAll(resp.Body)
	if got := len(w.decisions()); got != 10 || !strings.Contains(string(page), "\nmandat_authority_unrecorded_refusals_total 30\n") {
		t.Errorf("%d refusals are recorded, or the rest are not counted", got)
	}

	ahead.Add(int64(25 * time.Hour))
	ask(askers[0], askers[0].question(strings.Repeat("a", 1<<20)))
	if got := w.decisions(); len(got) != 11 || got[0].Event.Decision.Tool != "" {
		t.Errorf("a day later, a long question must be recorded without being read: %d entries, the last %+v", len(got), got[0].Event.Decision)
	}
}

func TestAStoppedAskerCanAlwaysTakeBackAYes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.Lead("lead", "tools: {host/a: {}}"))
	question := a.question("a")
	yes := a.expect("ok", "before the stop", question)
	w.Revoke("lead")
	for range 20 {
		a.expect("revoked", "after it", a.question("a"))
	}
	question.Context.Refused = "policy"
	for range 2 {
		a.expect("revoked", "taking the yes back", question)
	}
	if got := w.decisions(); len(got) != 12 || got[0].ID != yes.Decision || !got[0].Event.Decision.Overrules {
		t.Errorf("%d entries, the last %+v", len(got), got[0].Event.Decision)
	}
}
