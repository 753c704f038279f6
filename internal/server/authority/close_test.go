package authority_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestClosesAndTheirConfirmations(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"many at once, at two replicas":       testManyCloses,
		"a repeat commits a write":            testRepeatWrites,
		"the true outcome outlasts a restart": testOutcomeAfterRestart,
		"and a caller's hang-up":              testOutcomeAfterHangUp,
		"readiness needs a commit":            testReadiness,
	})
}

func withProof(by authority.Requester, id byte) authority.Requester {
	by.Spent = []authority.SingleUse{{ID: [16]byte{id}, Until: time.Now().Add(time.Minute), What: "the proof", Code: api.InvalidProof}}
	return by
}

func testManyCloses(t *testing.T, w *world) {
	const agents = 3 * store.MaxBatch
	w.grow("lead→kept", "lead→replayed")
	for i := range agents {
		w.grow(fmt.Sprint("lead→a", i))
	}
	w.ok(w.End(t.Context(), withProof(w.lead, 1), w.hops["a0"].reply.AccessToken))
	var closes sync.WaitGroup
	for _, replica := range []*world{w, w, w.replica()} {
		for i := range agents {
			closes.Go(func() {
				if err := replica.End(t.Context(), w.lead, w.hops[fmt.Sprint("a", i)].reply.AccessToken); err != nil {
					t.Error(err)
				}
			})
		}
	}
	w.refused(w.End(t.Context(), withProof(w.lead, 1), w.hops["replayed"].reply.AccessToken), api.InvalidProof, "used before")
	closes.Wait()
	w.wantLive("kept lead replayed")
	confirmed := w.confirmations()
	for i, c := range confirmed {
		if c.Stop != uint64(agents-i) {
			t.Fatalf("confirmation %d of %d is of stop %d: each delegation must have one stop, and each stop one confirmation", i, len(confirmed), c.Stop)
		}
	}
	if len(confirmed) != agents {
		t.Errorf("%d confirmations", len(confirmed))
	}
}

// Only a write waits for a synchronous standby.
func testRepeatWrites(t *testing.T, w *world) {
	w.grow("lead→a→b")
	w.closer("a")()
	for i, label := range []string{"a", "b"} {
		by := withProof(w.lead, byte(i))
		w.ok(w.End(t.Context(), by, w.hops[label].reply.AccessToken))
		w.refused(w.End(t.Context(), by, w.hops[label].reply.AccessToken), api.InvalidProof, "used before")
	}
	if confirmed := w.confirmations(); len(confirmed) != 1 {
		t.Errorf("the repeats added entries: %+v", confirmed)
	}
	// At the console, an operator has no proof to use up.
	w.sql(`ALTER TABLE used_ids RENAME TO elsewhere`)
	if stop, err := w.Revoke(t.Context(), w.admin, api.StopRequest{Target: named(w.hops["a"].reply.Delegation)}); err == nil {
		t.Errorf("an operator's repeat wrote nothing: %+v", stop)
	}
}

// wantUnacknowledged waits for the one confirmation, which must name the paused process alone.
func (w *world) wantUnacknowledged() {
	w.t.Helper()
	testenv.Eventually(w.t, "a confirmation", func() bool { return len(w.confirmations()) > 0 })
	if got := w.confirmations(); len(got) != 1 || len(got[0].Verifiers) != 1 || got[0].Verifiers[0].Instance != "paused" || got[0].Verifiers[0].Acknowledged {
		w.t.Errorf("on record: %+v", got)
	}
}

func testOutcomeAfterRestart(t *testing.T, w *world) {
	w.grow("lead→a")
	w.Close()
	w.lease = 3 * time.Second
	first := w.replica()
	w.ok(first.syncAs(t.Context(), w.files, filesURL, "paused", false))
	begun, err := first.BeginRevoke(t.Context(), w.admin, api.StopRequest{Target: named("a")}, "")
	w.ok(err)
	first.Close()

	restarted := w.replica()
	w.replica()
	w.ok(restarted.syncAs(t.Context(), w.files, filesURL, "later", false))
	progress, err := report.On(restarted.Authority).Progress(t.Context(), w.admin, begun.Number)
	if w.ok(err); len(progress) != 1 || !progress[0].Waiting {
		t.Errorf("meanwhile: %+v", progress)
	}
	restarted.wantUnacknowledged()
}

func testOutcomeAfterHangUp(t *testing.T, w *world) {
	w.grow("lead→a")
	w.lease = 2 * time.Second
	w.ok(w.replica().syncAs(t.Context(), w.files, filesURL, "paused", false))
	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- w.End(ctx, w.lead, w.hops["a"].reply.AccessToken) }()
	testenv.Eventually(t, "the stop's commit", func() bool { return !w.renews(w.hops["a"]) })
	if hangUp(); <-ended == nil {
		t.Error("the close did not wait")
	}
	w.wantUnacknowledged()
}

func testReadiness(t *testing.T, w *world) {
	healthy := func() (ready, up bool) {
		_, err := report.On(w.Authority).Vitals(t.Context())
		return w.Ready(t.Context()) == nil, err == nil
	}
	both := func() bool { ready, up := healthy(); return ready && up }
	testenv.Eventually(t, "readiness", both)
	w.sql(`ALTER TABLE used_ids RENAME TO elsewhere`) // it still reads its state
	testenv.Eventually(t, "both to tell", func() bool { ready, up := healthy(); return !ready && !up })
	w.sql(`ALTER TABLE elsewhere RENAME TO used_ids`)
	testenv.Eventually(t, "recovery", both)
}
