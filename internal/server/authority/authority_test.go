package authority_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestAuthority(t *testing.T) {
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"a stop halts a subtree":                testStopHaltsSubtree,
		"resume revives nothing":                testResumeRevivesNothing,
		"each kind of stop outlasts a restart":  testStopsLast,
		"a name is taken as people paste it":    testPastedNames,
		"an ambiguous name is refused":          testAmbiguousName,
		"a verifier's hops hide no namesake":    testVerifiersNamesake,
		"a holder or an ancestor ends a hop":    testEnd,
		"a stop races issuing at a replica":     testStopRacesIssuing,
		"a stop waits for verifiers":            testStopWaits,
		"another generation's row is no answer": testOldAcknowledgement,
		"a holder's end waits for verifiers":    testEndWaits,
		"a large tree is counted and listed":    testLargeTree,
		"a stop does not wait out stamping":     testStopOutrunsStamps,
		"an agent twice in a chain counts once": testNestedAgent,
		"a long sync comes in pages":            testSyncPages,
		"a verifier's witness shows a rollback": testWitnessSuspends,
		"the cache shows a rollback":            testCacheSuspends,
		"the cache shows a replaced stop":       testReplacedStopSuspends,
		"a lead's live count is limited":        testLiveLimit,
		"enrolment":                             testEnrolment,
	})
}

func testStopHaltsSubtree(t *testing.T, w *world) {
	w.grow("lead→a→b→c", "lead→a→d")
	dry, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named("b"), DryRun: true})
	w.ok(err)
	w.wantLive("a b c d lead")
	first, again := w.revoke(named("b")), w.revoke(named("b"))
	for _, stop := range []api.Stop{dry, first, again} {
		if haltNames(stop.Halted) != "b c" || stop.Count != 2 || haltNames(stop.LiveParents) != "a" {
			t.Errorf("the report: %+v", stop)
		}
	}
	if first.Repeated || !again.Repeated || first.Number != 1 || again.Number != 1 {
		t.Errorf("a repeat must add no entry: %+v, then %+v", first, again)
	}
	w.wantLive("a d lead")
	w.replica().wantLive("a d lead")
	_, err = w.delegate(w.hops["c"], stranger(), "")
	w.refused(err, api.InvalidRequest, "revoked")

	seen, err := report.On(w.Authority).Inspect(t.Context(), w.admin, named("c"))
	if w.ok(err); len(seen.Chain) != 4 || seen.Chain[1].State != api.Live || seen.Chain[3].State != api.Stopped {
		t.Errorf("inspect: %+v", seen)
	}
}

func testResumeRevivesNothing(t *testing.T, w *world) {
	targets := []api.Target{named("lead"), named(w.lead.DID.String()), {Subject: w.lead.DID.String()}, {All: true}}
	for i, target := range targets {
		clear(w.hops)
		w.grow("lead→a")
		if stop := w.revoke(target); stop.Repeated || stop.Number != uint64(i+1) || stop.Count != 2 {
			t.Errorf("%+v: %+v", target, stop)
		}
		_, err := w.Root(t.Context(), w.lead, nil, authority.Ask{})
		w.refused(err, api.UnauthorizedClient, "mandat resume")
		resumed, err := w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: target})
		if w.ok(err); !resumed.WasStopped {
			t.Errorf("%+v was not stopped", target)
		}
		w.wantLive("")
	}
	w.grow("lead#2→b→c")
	w.revoke(named("b"))
	b := w.hops["b"]
	_, err := w.delegate(w.hops["lead#2"], b.by, "b")
	w.refused(err, api.InvalidRequest, "is stopped")
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: named(b.reply.Delegation)})
	w.refused(err, api.InvalidRequest, "final")
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: named("b")})
	w.ok(err)
	w.hops["b#2"], err = w.delegate(w.hops["lead#2"], b.by, "b")
	w.ok(err)
	w.wantLive("b#2 lead#2")
}

// A stop that were forgotten before its chain ends would let the chain renew.
func testStopsLast(t *testing.T, w *world) {
	byOperator := func(target func() api.Target) func() { return func() { w.revoke(target()) } }
	for kind, stop := range map[string]func(){
		"a delegation": byOperator(func() api.Target { return named(w.hops["a"].reply.Delegation) }),
		"an agent":     byOperator(func() api.Target { return named(w.hops["a"].by.DID.String()) }),
		"a subject":    byOperator(func() api.Target { return api.Target{Subject: w.lead.DID.String()} }),
		"everyone":     byOperator(func() api.Target { return api.Target{All: true} }),
		"a close":      func() { w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.RefreshToken)) },
		"a lead's key": func() {
			w.lead = stranger()
			_, err := w.Rekey(t.Context(), w.admin, api.NewKey{PartyName: api.PartyName{Kind: api.Lead, Name: "lead"}, DID: w.lead.DID})
			w.ok(err)
		},
	} {
		clear(w.hops)
		w.grow("lead→a→b")
		below := w.token(w.hops["b"])
		stop()
		// The last moment of the delegation, at a replica that has only the database.
		w.ahead.Add(int64(below.Ends().Sub(w.Now()) - 10*time.Second))
		restarted := w.replica()
		if restarted.renews(w.hops["b"]) {
			t.Errorf("after a stop of %s, the chain renews", kind)
		}
		restarted.Close()
		w.ahead.Add(int64(24 * time.Hour)) // so that no earlier stop covers the next chain
		for _, target := range []api.Target{{All: true}, {Subject: w.lead.DID.String()}} {
			_, err := w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: target})
			w.ok(err)
		}
	}

	w.grow("lead#last")
	_, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{Compromised: true})
	w.ok(err)
	w.ahead.Add(int64(365 * 24 * time.Hour))
	if _, err := w.replica().Tokens.Open(t.Context(), w.hops["lead#last"].reply.AccessToken, w.Now()); !errors.Is(err, stop.ErrKeyRevoked) {
		t.Errorf("a year after the stop of a signing key: %v", err)
	}
}

func testPastedNames(t *testing.T, w *world) {
	w.grow("lead→a", "lead→b", "lead→c", "lead→d")
	withFragment := func(by authority.Requester) string {
		return by.DID.String() + "#" + strings.TrimPrefix(by.DID.String(), "did:key:")
	}
	for _, name := range []string{" a\t", "\u00a0" + withFragment(w.hops["b"].by) + "\r\n", " " + w.hops["c"].reply.Delegation} {
		w.revoke(named(name))
	}
	_, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named(w.hops["d"].by.DID.String() + "#another")})
	w.refused(err, api.InvalidRequest, "fragment")
	w.wantLive("d lead")
	w.revoke(api.Target{Subject: withFragment(w.lead)})
	w.wantLive("")
}

func testAmbiguousName(t *testing.T, w *world) {
	w.grow("lead→x#1", "lead→x#2", "lead→lead#fake")
	for name, candidate := range map[string]string{"x": w.hops["x#2"].by.DID.String(), "lead": w.lead.DID.String() + " (the enrolled lead)"} {
		_, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named(name)})
		w.refused(err, api.Conflict, candidate)
	}
	_, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named("nobody")})
	w.refused(err, api.NotFound, "nobody")
	w.wantLive("lead lead#fake x#1 x#2")
	w.revoke(named(w.hops["x#1"].reply.Delegation))
	w.revoke(named("x")) // only one is left
	w.wantLive("lead lead#fake")
}

func testVerifiersNamesake(t *testing.T, w *world) {
	w.grow("lead→files")
	root, ask := w.hops["lead"], w.asking("ttl: 5m")
	ask.Name = "files"
	hop, err := w.Delegate(t.Context(), root.by, w.token(root), authority.Child{DID: w.files.DID}, ask)
	w.ok(err)
	// More hops than a page holds, all ending before the sub-agent.
	w.sql(`CREATE TABLE copies AS SELECT * FROM delegations WHERE id = '` + hop.Delegation + `'`)
	for i := range 10 {
		w.sql(fmt.Sprintf(`UPDATE copies SET id = id || '%d', path = path || '%[1]d'`, i), `INSERT INTO delegations SELECT * FROM copies`,
			`DELETE FROM copies`, `INSERT INTO copies SELECT * FROM delegations WHERE agent = '`+w.files.DID.String()+`'`)
	}
	for _, when := range []time.Duration{0, 10 * time.Minute} { // also between the verifier's calls
		w.ahead.Add(int64(when))
		_, err = w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named("files"), DryRun: true})
		w.refused(err, api.Conflict, w.files.DID.String()+" (the enrolled verifier)")
		w.refused(err, api.Conflict, w.hops["files"].by.DID.String())
	}
	w.revoke(named(w.hops["files"].reply.Delegation))
	if stop := w.revoke(named("files")); stop.Target != w.files.DID.String() {
		t.Errorf("it stopped %s", stop.Target)
	}
}

func testStopOutrunsStamps(t *testing.T, w *world) {
	w.grow("lead→b→c")
	for i := range 3 * authority.ListedHalts {
		w.grow(fmt.Sprintf("lead→b→a→child%d", i))
	}
	w.ok(w.Stamping().Acquire(t.Context(), 1)) // as if for a tree of millions
	w.revoke(named("a"))
	if stop := w.revoke(named("b")); stop.Count != 2 || haltNames(stop.Halted) != "b c" {
		t.Errorf("got %+v", stop)
	}
	w.Stamping().Release(1)
	w.wantLive("lead")
}

func testEnd(t *testing.T, w *world) {
	w.grow("lead→a→b→c", "lead→d")
	for _, by := range []authority.Requester{w.hops["c"].by, w.hops["d"].by, w.admin} {
		w.refused(w.End(t.Context(), by, w.hops["b"].reply.AccessToken), api.UnauthorizedClient, "above")
	}
	w.ok(w.End(t.Context(), w.lead, "mrt1_GUESS_"+w.hops["a"].reply.Delegation))
	w.wantLive("a b c d lead")
	w.ok(w.End(t.Context(), w.lead, w.hops["b"].reply.AccessToken))
	for range 2 {
		w.ok(w.End(t.Context(), w.hops["d"].by, w.hops["d"].reply.RefreshToken))
	}
	w.wantLive("a lead")
}

func testStopRacesIssuing(t *testing.T, w *world) {
	other := w.replica()
	w.grow("lead→a")
	var issuing sync.WaitGroup
	children := make(chan hop, 1<<16)
	for range 8 {
		issuing.Go(func() {
			for {
				child, err := other.delegate(w.hops["a"], stranger(), "")
				if err != nil {
					w.refused(err, api.InvalidRequest, "revoked")
					return
				}
				children <- child
			}
		})
	}
	testenv.Eventually(t, "some children", func() bool { return len(children) > 20 })
	stop := w.revoke(named("a"))
	issuing.Wait()
	count, err := report.On(w.Authority).Halted(t.Context(), w.admin, api.StopQuery{Number: stop.Number})
	if w.ok(err); count.Count != len(children)+1 {
		t.Errorf("%d children were issued, and the stop halted %d hops", len(children), count.Count)
	}
	close(children)
	for child := range children {
		if epoch := w.token(child).Chain.Last().Epoch; epoch >= stop.Number || other.renews(child) {
			t.Fatalf("a child of epoch %d outlived stop %d", epoch, stop.Number)
		}
	}
}

func testNestedAgent(t *testing.T, w *world) {
	w.grow("lead→a")
	again, err := w.delegate(w.hops["a"], w.hops["a"].by, "")
	w.ok(err)
	const children = authority.ListedHalts - 10
	for range children {
		_, err := w.delegate(again, stranger(), "")
		w.ok(err)
	}
	if stop := w.revoke(named("a")); stop.More || stop.Count != children+2 || len(stop.Halted) != stop.Count {
		t.Errorf("listed %d and counted %d", len(stop.Halted), stop.Count)
	}
}

func testLargeTree(t *testing.T, w *world) {
	for i := range authority.ListedHalts + 10 {
		w.grow(fmt.Sprintf("lead→a→child%d", i))
	}
	w.grow("lead→b")
	stop := w.revoke(named("a"))
	count, err := report.On(w.Authority).Halted(t.Context(), w.admin, api.StopQuery{Number: stop.Number})
	if w.ok(err); !stop.More || len(stop.Halted) != authority.ListedHalts || count.Count != authority.ListedHalts+11 {
		t.Errorf("listed %d and counted %d", len(stop.Halted), count.Count)
	}
	for under, want := range map[string]int{"": authority.ListedHalts + 13, "a": authority.ListedHalts + 11, w.hops["b"].reply.Delegation: 1} {
		seen := map[string]bool{}
		for q := (api.DelegationQuery{Under: under, Limit: 7}); ; {
			page, err := report.On(w.Authority).Delegations(t.Context(), w.admin, q)
			w.ok(err)
			for _, d := range page.Delegations {
				if seen[d.ID] || (d.Depth == 2 && (!seen[d.Parent] || d.State != api.Stopped)) {
					t.Errorf("repeated, early or live: %+v", d)
				}
				seen[d.ID] = true
			}
			if q.After = page.Next; q.After == "" {
				break
			}
		}
		if len(seen) != want {
			t.Errorf("under %q: %d delegations, want %d", under, len(seen), want)
		}
	}
}

func testLiveLimit(_ *testing.T, w *world) {
	w.Limits.LivePerLead = 3
	w.grow("lead→a→b")
	_, err := w.delegate(w.hops["lead"], stranger(), "")
	w.refused(err, api.LimitExceeded, "3 live delegations")
	w.revoke(named("b"))
	w.grow("lead→c")
	w.ahead.Store(int64(9 * time.Hour))
	w.grow("lead#2→d→e")
}

func testEnrolment(t *testing.T, w *world) {
	auditor := stranger()
	e := api.Enrolment{Kind: api.Operator, Name: "auditor", DID: auditor.DID, Roles: []api.Role{api.Auditor}}
	for range 2 {
		_, err := w.Enrol(t.Context(), w.admin, e)
		w.ok(err)
	}
	for _, by := range []authority.Requester{auditor, w.lead, w.files, stranger()} {
		_, err := w.Enrol(t.Context(), by, e)
		w.refused(err, api.AccessDenied, "operator")
		_, err = w.Revoke(t.Context(), by, api.StopRequest{Target: api.Target{All: true}})
		w.refused(err, api.AccessDenied, "operator")
	}
	key := stranger().DID
	for text, c := range map[string]struct {
		code api.Code
		e    api.Enrolment
	}{
		"already enrolled":     {api.Conflict, api.Enrolment{Kind: api.Verifier, Name: "files", DID: key, Audience: "https://new.example"}},
		"is the audience":      {api.Conflict, api.Enrolment{Kind: api.Verifier, Name: "new", DID: key, Audience: "HTTPS://files.example:443/"}},
		"taken for good":       {api.Conflict, api.Enrolment{Kind: api.Verifier, Name: "host", DID: key, Audience: "https://new.example"}},
		"that key is the lead": {api.Conflict, api.Enrolment{Kind: api.Verifier, Name: "new", DID: w.lead.DID, Audience: "https://new.example"}},
		"not a valid name":     {api.InvalidRequest, api.Enrolment{Kind: api.Verifier, Name: "a/b", DID: key, Audience: "https://new.example"}},
		"not enrolled":         {api.InvalidTarget, api.Enrolment{Kind: api.Lead, Name: "new", DID: key, Grant: []byte(`{"audience":["mail"]}`)}},
		"unknown role":         {api.InvalidRequest, api.Enrolment{Kind: api.Operator, Name: "new", DID: key, Roles: []api.Role{"root"}}},
	} {
		_, err := w.Enrol(t.Context(), w.admin, c.e)
		w.refused(err, c.code, text)
	}
	page, err := report.On(w.Authority).Parties(t.Context(), auditor, api.PartyQuery{Kind: api.Verifier})
	if w.ok(err); len(page.Parties) != 1 {
		t.Errorf("verifiers: %+v", page.Parties)
	}
}
