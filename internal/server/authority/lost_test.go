package authority_test

import (
	"errors"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

func TestAStopsLifetime(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"does not depend on rows":                 testStopsOfLostRows,
		"is short for verifiers":                  testVerifiersForget,
		"a hop needs its parent's row":            testHopBelowLostRow,
		"only a good token speaks for a lost row": testLostRowNeedsGoodToken,
	})
}

// fresh returns what a verifier that starts now is given.
func (w *world) fresh() (*stop.Set, []revocation.Entry) {
	w.t.Helper()
	reply, lease, err := w.sync("fresh", api.SyncReply{})
	w.ok(err)
	_, err = w.Leave(w.t.Context(), w.files, api.LeaveRequest{Instance: "fresh"})
	w.ok(err)
	var entries []revocation.Entry
	w.ok(json.Unmarshal(reply.Entries, &entries))
	set := stop.NewSet(lease.Generation)
	set.Add(entries...)
	set.Compact(lease.Compacted)
	return set, entries
}

func testStopsOfLostRows(t *testing.T, w *world) {
	for kind, end := range map[string]func(){
		"a close":   func() { w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.AccessToken)) },
		"the agent": func() { w.revoke(named(w.hops["a"].by.DID.String())) },
		"the lead":  func() { w.revoke(named("lead")) },
		"a subject": func() { w.revoke(api.Target{Subject: w.lead.DID.String()}) },
		"everyone":  func() { w.revoke(api.Target{All: true}) },
	} {
		clear(w.hops)
		w.grow("lead→a")
		lost := w.token(w.hops["a"])
		w.sql(`DELETE FROM delegations`)
		_, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named(lost.ID())})
		w.refused(err, api.NotFound, "no delegation")
		end()
		// A verifier that starts at any time, on a replica that has only the database.
		for range 12 {
			restarted := w.replica()
			if set, _ := restarted.fresh(); set.Check(lost.Marks) == nil {
				t.Errorf("after a stop of %s, the token passes until %v", kind, lost.Expires.Sub(w.Now()))
			}
			restarted.Close()
			w.ahead.Add(int64(time.Minute))
		}
		for _, target := range []api.Target{{All: true}, {Subject: w.lead.DID.String()}, named("lead")} {
			_, err := w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: target})
			w.ok(err)
		}
	}
}

func testVerifiersForget(t *testing.T, w *world) {
	_, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{Compromised: true})
	w.ok(err)
	w.grow("lead→a")
	w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.RefreshToken))
	if _, entries := w.fresh(); len(entries) != 2 || entries[1].Until > w.Now().Add(authority.TokensLast).Unix() {
		t.Errorf("at once: %+v", entries)
	}
	w.ahead.Add(int64(10 * time.Minute))
	for _, replica := range []*world{w, w.replica()} {
		if _, entries := replica.fresh(); len(entries) != 1 || entries[0].Kind != revocation.SigningKey || entries[0].Until != stop.Forever {
			t.Errorf("after ten minutes: %+v", entries)
		}
		if replica.renews(w.hops["a"]) {
			t.Error("the authority has forgotten the stop too")
		}
	}
}

func testHopBelowLostRow(t *testing.T, w *world) {
	w.grow("lead→a")
	w.sql(`DELETE FROM delegations WHERE name = 'a'`)
	_, err := w.delegate(w.hops["a"], stranger(), "")
	if e, _ := errors.AsType[*api.Error](err); e == nil || e.Reason != api.ReasonExpired {
		t.Errorf("got %v", err)
	}
	w.grow("lead→b")
}

func testLostRowNeedsGoodToken(t *testing.T, w *world) {
	w.grow("lead→a", "lead→b")
	w.sql(`DELETE FROM delegations WHERE name <> 'lead'`)
	w.refused(w.End(t.Context(), w.hops["b"].by, w.hops["a"].reply.AccessToken), api.UnauthorizedClient, "above")
	stops := func() int { _, entries := w.fresh(); return len(entries) }

	w.ahead.Store(int64(token.Lifetime))
	if w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.AccessToken)); stops() != 0 {
		t.Error("an expired token made a stop")
	}
	w.ahead.Store(0)
	_, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{Compromised: true})
	w.ok(err)
	if w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.AccessToken)); stops() != 1 {
		t.Error("a token under a revoked key made a stop")
	}
}
