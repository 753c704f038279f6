package authority_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestRequestsThatShareATransaction(t *testing.T) {
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"each refusal is its own":         testRefusalsInACrowd,
		"a replay fails no neighbour":     testReplayInACrowd,
		"only the served use up ids":      testIDsInASitting,
		"a failure or a panic is its own": testFailureInACrowd,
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
			by.Spent = spending(x.id).Spent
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

// errand is what a sitting does for one request.
type errand func() (refusal, err error)

type errands struct{}

func (errands) Serve(e errand) (refusal, err error) { return e() }
func (errands) Save() error                         { return nil }

func (w *world) crowd() *authority.Crowd[errand] {
	return authority.NewCrowd(w.Authority, 0, func(*store.Tx, []errand) (authority.Sitting[errand], error) {
		return errands{}, nil
	})
}

func spending(ids ...byte) (by authority.Requester) {
	for _, id := range ids {
		by.Spent = append(by.Spent, authority.SingleUse{ID: [16]byte{id}, Until: time.Now().Add(time.Minute), What: "the proof", Code: api.InvalidProof})
	}
	return by
}

func (w *world) usedIDs() (ids []byte) {
	for id := range byte(20) {
		used, err := w.Store.Read(w.t.Context()).Used([16]byte{id})
		if w.ok(err); used {
			ids = append(ids, id)
		}
	}
	return ids
}

var errNo = errors.New("no")

func served() (refusal, err error)  { return nil, nil }
func refused() (refusal, err error) { return errNo, nil }

func testIDsInASitting(t *testing.T, w *world) {
	crowd := w.crowd()
	w.ok(crowd.Alone(t.Context(), spending(1), served))
	refusals, err := crowd.Sit(t.Context(),
		[]authority.Requester{spending(2, 1), spending(3, 4), spending(5, 4), spending(6, 7), spending(7), spending(8, 8)},
		[]errand{served, served, served, refused, served, served})
	w.ok(err)
	for _, replay := range []int{0, 2, 5} {
		w.refused(refusals[replay], api.InvalidProof, "used before")
	}
	w.ok(errors.Join(refusals[1], refusals[4]))
	if err := crowd.Alone(t.Context(), spending(9), refused); !errors.Is(err, errNo) || !errors.Is(refusals[3], errNo) {
		t.Errorf("refused requests got %v and %v", err, refusals[3])
	}
	if got := w.usedIDs(); !slices.Equal(got, []byte{1, 3, 4, 7}) {
		t.Errorf("the used ids are %v", got)
	}
}

// joinAll has requests join while another keeps the queue, so that they nearly always share a sitting.
func joinAll(ctx context.Context, crowd *authority.Crowd[errand], all ...errand) []error {
	errs := make([]error, len(all))
	var running sync.WaitGroup
	_ = crowd.Join(ctx, "", authority.Requester{}, func() (refusal, err error) {
		var begun sync.WaitGroup
		begun.Add(len(all))
		for i, e := range all {
			running.Go(func() {
				errs[i] = errors.New("it panicked")
				defer func() { _ = recover() }()
				begun.Done()
				errs[i] = crowd.Join(ctx, "", spending(byte(i)), e)
			})
		}
		begun.Wait()
		return refused()
	})
	running.Wait()
	return errs
}

func testFailureInACrowd(t *testing.T, w *world) {
	errs := joinAll(t.Context(), w.crowd(),
		served, func() (refusal, err error) { panic("a bug") }, served, func() (refusal, err error) { return nil, errNo }, served)
	w.ok(errors.Join(errs[0], errs[2], errs[4]))
	if got := w.usedIDs(); errs[1] == nil || !errors.Is(errs[3], errNo) || !slices.Equal(got, []byte{0, 2, 4}) {
		t.Errorf("got %v, and the used ids are %v", errs, got)
	}
}

// A commit that fails may be stored, so a second try could delegate or charge twice.
func TestACrowdNeverRepeatsACommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx", testenv.Database(t))
	w.sql(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''lost''; END'`,
		`CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON used_ids INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()`)
	var tries atomic.Int64
	counted := func() (refusal, err error) { tries.Add(1); return served() }
	errs := joinAll(t.Context(), w.crowd(), counted, counted, counted)
	if slices.Contains(errs, nil) || tries.Load() != 3 {
		t.Errorf("three requests were tried %d times, and got %v", tries.Load(), errs)
	}
}
