package e2e

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestAuditShowSaysWhenItLeavesEntriesOut(t *testing.T) {
	t.Parallel()
	a, now := e2etest.Serve(t), time.Now()
	files := clientOf(a.AddVerifier("files", "https://files.example"))
	d := event.Decision{
		ID: api.DecisionID.New(now), Time: now, Verifier: "files", Delegation: api.DelegationID.New(now), Agent: "a", Verdict: event.Allowed,
	}
	for _, step := range []struct {
		adds     int
		leftSome bool
	}{{64, false}, {1, true}} {
		batch := event.Batch{ID: event.BatchID.New(now), Decisions: slices.Repeat([]jsontext.Value{sure(json.Marshal(d))}, step.adds)}
		sure(client.Call(t.Context(), files, event.Ship, batch))
		x := sure(client.Call(t.Context(), a.Client, event.Explain, event.Reference{ID: d.ID}))
		said := sure(e2etest.Command(t, "audit", "show", d.ID, "--as", a.Operator).CombinedOutput())
		if len(x.Entries) != 64 || x.MoreEntries != step.leftSome || bytes.Contains(said, []byte("more entries")) != step.leftSome {
			t.Errorf("after %d more: %d entries, more_entries %t, and: %.300s", step.adds, len(x.Entries), x.MoreEntries, said)
		}
	}
}
