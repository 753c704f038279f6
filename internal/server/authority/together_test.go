package authority_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestExchangesThatShareATransaction(t *testing.T) {
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"each refusal is its own":     testRefusalsInACrowd,
		"a replay fails no neighbour": testReplayInACrowd,
	})
}

// exchange is a request for a child, with one single-use id.
type exchange struct {
	parent string
	to     authority.Requester
	id     byte
	hangUp bool

	reply api.TokenReply
	err   error
}

// atOnce keeps the database from some exchanges until all of them are under way.
func (w *world) atOnce(exchanges ...*exchange) {
	w.t.Helper()
	var running sync.WaitGroup
	defer running.Wait()
	impatient, hangUp := context.WithCancel(w.t.Context())
	defer hangUp()
	w.ok(w.Store.Exclusive(w.t.Context(), func(*store.Tx) error {
		for i, x := range exchanges {
			by, parent, ctx := w.hops[x.parent].by, w.token(w.hops[x.parent]), w.t.Context()
			by.Spent = []authority.SingleUse{{ID: [16]byte{x.id}, Until: time.Now().Add(time.Minute), What: "the proof", Code: api.InvalidProof}}
			if x.hangUp {
				ctx = impatient
			}
			running.Go(func() { x.reply, x.err = w.Delegate(ctx, by, parent, authority.Child{DID: x.to.DID}, authority.Ask{}) })
			testenv.Eventually(w.t, "the exchange to wait", func() bool { return w.Reserved(w.lead.DID) == i+1 })
		}
		hangUp()
		return nil
	}))
}

// wantStored holds the rows and the used ids to the answers.
func (w *world) wantStored(exchanges ...*exchange) {
	w.t.Helper()
	r := w.Store.Read(w.t.Context())
	for _, x := range exchanges {
		used, err := r.Used([16]byte{x.id})
		w.ok(err)
		row, err := r.LastHeld(x.to.DID.String())
		switch made := x.err == nil; {
		case made && (err != nil || row.ID != x.reply.Delegation || !used || !w.renews(hop{x.to, x.reply})):
			w.t.Errorf("exchange %d was answered, but has the row %q (%v), and its id used: %v", x.id, row.ID, err, used)
		case !made && (x.reply.AccessToken != "" || (err == nil && row.Stop == 0) || (used && !api.InvalidProof.Is(x.err))):
			w.t.Errorf("exchange %d failed with %v, but left something behind", x.id, x.err)
		}
	}
}

func testRefusalsInACrowd(t *testing.T, w *world) {
	w.grow("lead→a", "lead→lost", "lead→stopped")
	w.revoke(named(w.hops["stopped"].by.DID.String()))
	w.ok(w.StampAll(t.Context()))
	w.sql(`DELETE FROM delegations WHERE name = 'lost'`)
	blocked, orphan := &exchange{parent: "a", to: w.hops["stopped"].by, id: 1}, &exchange{parent: "lost", to: stranger(), id: 2}
	gone := &exchange{parent: "a", to: stranger(), id: 3, hangUp: true}
	good := []*exchange{{parent: "a", to: stranger(), id: 4}, {parent: "lead", to: stranger(), id: 5}, {parent: "a", to: stranger(), id: 6}}
	all := []*exchange{good[0], gone, blocked, good[1], orphan, good[2]}
	w.atOnce(all...)
	w.refused(blocked.err, api.InvalidRequest, "is stopped")
	w.refused(orphan.err, api.InvalidRequest, "has lost")
	if !errors.Is(gone.err, context.Canceled) {
		t.Errorf("a caller that hung up got %v", gone.err)
	}
	for _, x := range good {
		w.ok(x.err)
	}
	w.wantStored(all...)
}

func testReplayInACrowd(t *testing.T, w *world) {
	w.grow("lead→a")
	var all []*exchange
	for _, id := range []byte{1, 2, 1, 3, 3, 4} {
		all = append(all, &exchange{parent: "a", to: stranger(), id: id})
	}
	w.atOnce(all...)
	made := map[byte]int{}
	for _, x := range all {
		if x.err == nil {
			made[x.id]++
		} else {
			w.refused(x.err, api.InvalidProof, "used before")
		}
	}
	if made[1] != 1 || made[2] != 1 || made[3] != 1 || made[4] != 1 {
		t.Errorf("delegations for each id: %v", made)
	}
	w.wantStored(all...)
}
