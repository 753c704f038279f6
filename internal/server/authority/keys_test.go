package authority_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

func (w *world) keyStates() string {
	w.t.Helper()
	list, err := report.On(w.Authority).Keys(w.t.Context(), w.admin, api.None{})
	w.ok(err)
	set, err := w.JWKS(w.t.Context())
	w.ok(err)
	var states []string
	for _, key := range list.Keys {
		if key.Purpose == keys.ForTokens {
			states = append(states, string(key.State))
		}
	}
	return fmt.Sprint(states, len(set.Keys))
}

func (w *world) wantKeys(want string) {
	w.t.Helper()
	if got := w.keyStates(); got != want {
		w.t.Errorf("keys: %s, want %s", got, want)
	}
}

func testRotation(t *testing.T, w *world) {
	w.grow("lead→a")
	// A rotation that was cut short.
	var pending store.Key
	w.ok(w.Store.Exclusive(t.Context(), func(tx *store.Tx) (err error) {
		pending, err = w.PendingKey(tx, w.admin)
		return err
	}))
	w.wantKeys("[signing pending] 2")
	asked := time.Now()
	_, lease, err := w.sync("one", api.SyncReply{})
	if w.ok(err); !slices.Contains(lease.Keys, pending.ID) {
		t.Errorf("the lease names %v", lease.Keys)
	}
	rotation, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{})
	if w.ok(err); rotation.Key != pending.ID || time.Since(asked) < w.lease {
		t.Errorf("after %v: %+v", time.Since(asked), rotation)
	}
	w.grow("lead→b")
	w.ok(w.RetireKeys(t.Context()))
	w.wantKeys("[retiring signing] 2")
	w.replica().wantLive("a b lead")

	w.ahead.Store(int64(token.Lifetime + authority.ClockMargin + time.Second))
	w.ok(w.RetireKeys(t.Context()))
	if w.wantKeys("[retired signing] 1"); !w.renews(w.hops["a"]) {
		t.Error("a delegation ended with the key of its first token")
	}
	w.endByOldToken(w.hops["a"])
}

// endByOldToken wants a token to stop its delegation, though its key is out of use.
func (w *world) endByOldToken(h hop) {
	w.t.Helper()
	old := h.reply.AccessToken
	w.refused(w.End(w.t.Context(), stranger(), old), api.UnauthorizedClient, "above")
	signed := old[:strings.LastIndexByte(old, '.')+1]
	if w.ok(w.End(w.t.Context(), h.by, signed+strings.Repeat("A", len(old)-len(signed)))); !w.renews(h) {
		w.t.Error("a token with a false signature stopped its delegation")
	}
	if w.ok(w.End(w.t.Context(), h.by, old)); w.renews(h) {
		w.t.Error("the delegation outlived the revocation of its token")
	}
}

// forge exchanges a token that the signing key signed but the authority did not issue.
func (w *world) forge(label string, from hop, change func(*token.Delegation)) {
	w.t.Helper()
	d := w.token(from).Delegation
	d.Chain = slices.Clone(d.Chain)
	change(&d)
	var err error
	from.reply, err = w.Mint(w.t.Context(), &d)
	w.ok(err)
	w.hops[label], err = w.delegate(from, stranger(), label)
	w.ok(err)
}

func testCompromise(t *testing.T, w *world) {
	w.grow("lead→a→b")
	request, err := grant.Parse([]byte(`{audience: [files], scope: [read], tools: [files/*], depth: 2}`))
	w.ok(err)
	wider, err := request.Ceiling()
	w.ok(err)
	w.grow("lead→invented→orphan") // as an older release lets a thief make it
	w.sql(`DELETE FROM delegations WHERE name = 'invented'`)
	delete(w.hops, "invented")
	w.forge("widened", w.hops["a"], func(d *token.Delegation) { d.Grant = wider })
	w.forge("deepened", w.hops["b"], func(d *token.Delegation) { d.Grant = w.token(w.hops["a"]).Grant })
	w.forge("posing", w.hops["a"], func(d *token.Delegation) { d.Subject = "someone else" })
	w.forge("moved", w.hops["a"], func(d *token.Delegation) { d.Chain[0].ID = api.DelegationID.New(w.Now()) })
	w.grow("lead→widened→below")
	witness, _, err := w.sync("one", api.SyncReply{})
	w.ok(err)

	// The thief puts itself above a real delegation, and has that token remembered.
	thief := hop{by: stranger()}
	stolen := w.token(w.hops["a"]).Delegation
	stolen.Chain = slices.Clone(stolen.Chain)
	stolen.Chain[0].Agent = thief.by.DID.String()
	claims, err := stolen.Claims(w.Issuer, []string{"https://files.example"}, w.Now())
	w.ok(err)
	thief.reply.AccessToken, err = w.TokenSigner().Sign(claims)
	if w.ok(err); w.token(thief) == nil {
		t.Fatal("the forged token does not open")
	}

	before := w.hops["b"]
	leaked := w.LeaseSigner()
	rotation, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{Compromised: true})
	if w.ok(err); rotation.Forged != 5 {
		t.Errorf("%+v", rotation)
	}
	w.wantKeys("[revoked signing] 1")
	other := w.replica()
	for label, h := range w.hops {
		if active, err := w.Active(t.Context(), w.files, h.reply.AccessToken); active || err != nil {
			t.Errorf("%s's old token: %v, %v", label, active, err)
		}
		if _, err := other.Tokens.Open(t.Context(), h.reply.AccessToken, w.Now()); !errors.Is(err, stop.ErrKeyRevoked) {
			t.Errorf("%s's old token at another replica: %v", label, err)
		}
		if reply, err := w.Refresh(t.Context(), h.by, h.reply.RefreshToken, authority.Ask{}); err == nil {
			w.hops[label] = hop{h.by, reply}
		}
	}
	w.refused(w.End(t.Context(), thief.by, thief.reply.AccessToken), api.UnauthorizedClient, "above")
	w.wantLive("a b lead")
	w.endByOldToken(before)

	// An honest witness under the old key still does; a forged one suspends nothing.
	_, lease, err := w.sync("one", witness)
	w.ok(err)
	lease.Head += 10
	forged, err := leaked.Sign(lease)
	w.ok(err)
	_, err = w.Sync(t.Context(), w.files, api.SyncRequest{Instance: "one", Nonce: rand.Text(), Witness: forged})
	w.refused(err, api.InvalidRequest, "not signed by a known key")
	w.ok(w.Ready(t.Context()))
}

func testRenewal(t *testing.T, w *world) {
	w.grow("lead→a")
	w.revoke(named("a"))
	_, err := w.Rotate(t.Context(), w.admin, api.RotateRequest{})
	w.ok(err)
	last, before, err := w.sync("one", api.SyncReply{})
	w.ok(err)
	w.sql(`DELETE FROM stops`, `DELETE FROM blocks`, `DELETE FROM instances`, `UPDATE state SET head = 0, mark = '', labelled = 0, revision = 1`)
	_, _, err = w.sync("one", last)
	w.refused(err, api.Unavailable, "mandat restore")

	renewed := time.Now()
	w.offline(func(o authority.Offline) error {
		_, err := o.Renew(time.Time{})
		return err
	})
	if stop := w.revoke(named("lead")); time.Since(renewed) < w.lease {
		t.Errorf("a stop did not wait for the verifiers whose rows were lost: %+v", stop)
	}
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: named("lead")})
	w.ok(err)
	_, err = w.Root(t.Context(), w.lead, nil, authority.Ask{})
	w.refused(err, api.UnauthorizedClient, "all agents are stopped")
	_, lease, err := w.sync("one", last)
	if w.ok(err); lease.Generation <= before.Generation || len(lease.Keys) != 1 || slices.Contains(before.Keys, lease.Keys[0]) {
		t.Errorf("%+v, and then %+v", before, lease)
	}
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: api.Target{All: true}})
	w.ok(err)
	w.grow("lead#2")
	w.wantLive("lead#2")
}

func testReseal(t *testing.T, w *world) {
	next, err := keys.NewVault([]byte(rand.Text() + rand.Text()))
	w.ok(err)
	w.ok(w.Store.Control(t.Context(), func(tx *store.Tx) error {
		return tx.AddApproval(store.Approval{ID: "open"}, w.Vault.Seal("open", []byte("{}")))
	}))
	w.offline(func(o authority.Offline) error {
		_, err := o.Reseal(next, false)
		return err
	})
	r := w.Store.Read(t.Context())
	sealed, err := r.SealedArgs("open")
	w.ok(err)
	if args, err := next.Unseal("open", sealed); string(args) != "{}" {
		t.Errorf("an open request's arguments: %q, %v", args, err)
	}
	stored, err := r.AllKeys()
	w.ok(err)
	for _, key := range stored {
		_, err := next.Open(key)
		w.ok(err)
	}
	if err := w.Ready(t.Context()); !errors.Is(err, keys.ErrWrongSecret) {
		t.Errorf("a replica with the old secret: %v", err)
	}
}
