package authority_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/revocation"
)

// sync answers a verifier process that holds the last lease.
func (w *world) sync(instance string, last api.SyncReply) (api.SyncReply, api.Lease, error) {
	read := func(reply api.SyncReply) (lease api.Lease) {
		if signed, err := jws.Parse(reply.Lease, api.MaxSignedBytes); err == nil {
			_ = signed.DecodeInsecure(&lease)
		}
		return lease
	}
	held := read(last)
	reply, err := w.Sync(w.t.Context(), w.files, api.SyncRequest{
		Instance: instance, Nonce: rand.Text(), Generation: held.Generation, Have: held.Through, Witness: last.Lease,
	})
	return reply, read(reply), err
}

func testStopWaits(t *testing.T, w *world) {
	w.grow("lead→a")
	w.lease = time.Second // longer than the revoking replica's own
	other := w.replica()
	ctx, stop := context.WithCancel(t.Context())
	var healthy sync.WaitGroup
	defer healthy.Wait()
	defer stop()
	last, _, err := other.sync("healthy", api.SyncReply{})
	w.ok(err)
	healthy.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			last, _, _ = other.sync("healthy", last)
		}
	})
	var silent api.SyncReply
	for _, what := range []string{"a stop", "its repeat"} {
		leased := time.Now()
		before, _, err := other.sync("silent", silent)
		if silent.Lease == "" { // so that the next sync acknowledges nothing
			silent = before
		}
		w.ok(err)
		got := w.revoke(named("a")).Verifiers
		if waited := time.Since(leased); waited < time.Second || len(got) != 2 || !got[0].Acknowledged || got[1].Acknowledged {
			t.Errorf("%s returned after %v with %+v", what, waited, got)
		}
	}
	testenv.Eventually(t, "the silent process to be forgotten", func() bool { return len(w.revoke(named("a")).Verifiers) == 1 })
}

func testEndWaits(t *testing.T, w *world) {
	w.grow("lead→a")
	for _, what := range []string{"an end", "its repeat"} {
		leased := time.Now()
		_, _, err := w.sync("silent", api.SyncReply{})
		w.ok(err)
		if w.ok(w.End(t.Context(), w.lead, w.hops["a"].reply.RefreshToken)); time.Since(leased) < w.lease {
			t.Errorf("%s returned after %v", what, time.Since(leased))
		}
	}
}

func testOldAcknowledgement(t *testing.T, w *world) {
	w.grow("lead→a")
	w.lease = time.Second
	_, _, err := w.replica().sync("process", api.SyncReply{})
	w.ok(err)
	w.sql(`UPDATE instances SET generation = generation - 1, acknowledged = 100`)
	for _, verifier := range w.revoke(named("a")).Verifiers {
		if verifier.Acknowledged {
			t.Errorf("got %+v", verifier)
		}
	}
}

func testSyncPages(t *testing.T, w *world) {
	const stops = authority.SyncPage + 5
	w.sql(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO stops SELECT i, 'delegation', 'dlg_' || i, CASE WHEN i = 2 THEN 0 ELSE %d END, 'm', %d, '', 0 FROM n`, stops, stop.Forever, w.Now().UnixMilli()),
		fmt.Sprintf(`UPDATE state SET head = %d, labelled = %[1]d, mark = 'm'`, stops))
	var reply api.SyncReply
	for _, want := range []struct{ entries, through int }{{authority.SyncPage, authority.SyncPage + 1}, {4, stops}, {0, stops}} { // entry 2 is over
		var lease api.Lease
		var entries []revocation.Entry
		var err error
		reply, lease, err = w.sync("process", reply)
		w.ok(err)
		if w.ok(json.Unmarshal(reply.Entries, &entries)); len(entries) != want.entries || lease.Through != uint64(want.through) || lease.Head != stops {
			t.Fatalf("%d entries through %d of %d, want %+v", len(entries), lease.Through, lease.Head, want)
		}
	}
}

func (w *world) rollBack() {
	w.sql(`UPDATE state SET head = 0, mark = '', labelled = 0`, `DELETE FROM stops`, `DELETE FROM blocks`)
}

func (w *world) wantSuspended() {
	w.t.Helper()
	_, rootErr := w.Root(w.t.Context(), w.lead, nil, authority.Ask{})
	_, refreshErr := w.Refresh(w.t.Context(), w.hops["a"].by, w.hops["a"].reply.RefreshToken, authority.Ask{})
	_, _, syncErr := w.sync("new", api.SyncReply{})
	for _, err := range []error{rootErr, refreshErr, syncErr, w.Ready(w.t.Context())} {
		w.refused(err, api.Unavailable, "rolled back")
	}
}

func testWitnessSuspends(t *testing.T, w *world) {
	w.grow("lead→a", "lead→b")
	w.revoke(named("a"))
	witness, _, err := w.sync("process", api.SyncReply{})
	w.ok(err)
	w.Close()
	w.rollBack()
	w = w.replica()
	w.revoke(named("b")) // another entry 1

	forged := witness
	forged.Lease = forged.Lease[:strings.LastIndexByte(forged.Lease, '.')+1] + strings.Repeat("A", 86)
	_, _, err = w.sync("process", forged)
	w.refused(err, api.InvalidRequest, "not signed")
	w.ok(w.Ready(t.Context()))

	_, _, err = w.sync("process", witness)
	w.refused(err, api.Unavailable, "suspended")
	_, err = w.Ship(t.Context(), w.files, event.Batch{ID: event.BatchID.New(time.Now())})
	w.refused(err, api.Unavailable, "suspended")
	w.replica().wantSuspended()
}

// After a failover, new stops can take the numbers of the lost ones before anyone looks.
func testReplacedStopSuspends(_ *testing.T, w *world) {
	w.grow("lead→a")
	w.revoke(named("a"))
	w.sql(`UPDATE stops SET target = 'another', mark = 'other'`, `INSERT INTO stops VALUES (2, 'delegation', 'x', 0, 'm', 0, '', 0)`,
		`UPDATE state SET head = 2, mark = 'm'`, `DELETE FROM blocks`)
	w.wantSuspended()
}

func testCacheSuspends(t *testing.T, w *world) {
	w.grow("lead→a")
	w.revoke(named("a"))
	w.rollBack()
	w.wantSuspended()
	other := w.replica()
	testenv.Eventually(t, "other replicas to suspend themselves", func() bool { return other.Ready(t.Context()) != nil })
	other.wantSuspended()
}
