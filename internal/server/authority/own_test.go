package authority_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestAPersonsStops(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"one of all is never an older one":    stopOfAllIsNew,
		"it takes in what is being delegated": stopOfAllRaces,
		"they wait behind an operator's":      ownStopsYield,
	})
}

var allOfAlices = api.StopRequest{Target: api.Target{Subject: "corp:alice"}}

// aliceSignsIn returns her browser. She has no role.
func (w *world) aliceSignsIn() authority.Requester {
	s := store.PersonSignIn{Vouched: store.Vouched{Subject: "corp:alice"}, Holder: "browser", ExpiresMS: w.Now().Add(time.Hour).UnixMilli()}
	w.ok(w.Store.Shared(w.t.Context(), func(tx *store.Tx) error { return tx.AddPersonSignIn(s, 1) }))
	return authority.Requester{Person: s.Subject, SignIn: s.Holder}
}

func (w *world) rootForAlice(label string) hop {
	user := &provider.User{Identity: alice(w, ""), Permissions: []grant.Request{{}}, Ends: w.Now().Add(time.Hour)}
	reply, err := w.Root(w.t.Context(), w.lead, user, authority.Ask{})
	w.ok(err)
	w.hops[label] = hop{w.lead, reply}
	return w.hops[label]
}

func stopOfAllIsNew(t *testing.T, w *world) {
	by := w.aliceSignsIn()
	stop := func(request api.StopRequest, form string) uint64 {
		t.Helper()
		made, err := w.BeginRevoke(t.Context(), by, request, form)
		w.ok(err)
		return made.Number
	}
	stop(allOfAlices, "first")
	single := stop(api.StopRequest{Target: named(w.rootForAlice("closed").reply.Delegation)}, "second")
	all := stop(allOfAlices, "third")
	if all < single {
		t.Errorf("stop %d is final while a verifier may yet lack stop %d", all, single)
	}

	t.Log("a form that is sent again withdraws nothing that came after it")
	code := store.Code{Hash: []byte{1}, Subject: by.Person, Terms: []byte("{}"), ExpiresMS: w.Now().Add(time.Hour).UnixMilli()}
	w.ok(w.Store.Shared(t.Context(), func(tx *store.Tx) error { return tx.AddCode(code) }))
	if again := stop(allOfAlices, "third"); again != all {
		t.Errorf("the form of stop %d led to stop %d", all, again)
	}
	w.rootForAlice("later")
	_, err := w.BeginRevoke(t.Context(), by, allOfAlices, "third")
	w.refused(err, api.Conflict, "sent before")
	_, err = mandate.On(w.Authority).FindCode(t.Context(), code.Hash)
	w.ok(err)
	w.wantLive("later")
}

func stopOfAllRaces(t *testing.T, w *world) {
	by, root, other := w.aliceSignsIn(), w.rootForAlice("root"), w.replica()
	parent, made := w.token(root), make(chan hop)
	var delegating sync.WaitGroup
	for range 4 {
		delegating.Go(func() {
			for {
				child := stranger()
				reply, err := other.Delegate(t.Context(), root.by, parent, authority.Child{DID: child.DID}, authority.Ask{})
				if err != nil {
					w.refused(err, api.InvalidRequest, "revoked")
					return
				}
				made <- hop{child, reply}
			}
		})
	}
	w.hops["first"] = <-made
	delegating.Go(func() {
		if _, err := w.Revoke(t.Context(), by, allOfAlices); err != nil {
			t.Error(err)
		}
	})
	go func() { delegating.Wait(); close(made) }()
	for h := range made {
		w.hops[fmt.Sprint(len(w.hops))] = h
	}
	other.rootForAlice("next")
	other.wantLive("next")
}

func ownStopsYield(t *testing.T, w *world) {
	by, final := w.aliceSignsIn(), w.PauseForOperator()
	w.rootForAlice("root")
	stopped := make(chan error, 1)
	go func() {
		_, err := w.BeginRevoke(t.Context(), by, allOfAlices, "")
		stopped <- err
	}()
	select {
	case err := <-stopped:
		t.Errorf("her stop did not wait: %v", err)
		final()
	case <-time.After(100 * time.Millisecond):
		w.wantLive("root")
		final()
		w.ok(<-stopped)
	}
	w.wantLive("")
}
