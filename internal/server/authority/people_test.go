package authority_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/people"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/signals"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestPeople(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"names are bounded, and are forgotten": namesAreBounded,
		"a root may be older than the names":   rootWithoutNames,
		"only a leaver loses connections":      leaverLosesLinks,
		"a new address is no second approver":  renamedApprover,
	})
}

func alice(w *world, session string) *provider.Identity {
	return &provider.Identity{Provider: "corp", Sub: "alice", Subject: "corp:alice", Session: session, Issued: w.Now()}
}

func namesAreBounded(t *testing.T, w *world) {
	var sessions []provider.Name
	w.ok(w.Store.Shared(t.Context(), func(tx *store.Tx) error {
		for i := range 70 {
			w.ahead.Add(int64(time.Millisecond))
			sessions = append(sessions, provider.Name{Kind: provider.BySession, Value: fmt.Sprint(i)})
			if err := w.Welcome(tx, alice(w, fmt.Sprint(i))); err != nil {
				return err
			}
		}
		return nil
	}))
	r := w.Store.Read(t.Context())
	for _, from := range []int{0, 6} {
		if kept, err := r.NamesSince("corp:alice", provider.Keys(sessions[from:]), time.Time{}); err != nil || len(kept) != 64 {
			t.Errorf("from session %d on, %d are kept: %v", from, len(kept), err)
		}
	}
	w.ok(w.Store.Background(t.Context(), func(tx *store.Tx) error { return tx.ForgetPeople(w.Now().Add(time.Second)) }))
	if known, err := r.HasSubject("corp:alice"); known || err != nil {
		t.Errorf("she is not forgotten: %v", err)
	}
}

func rootWithoutNames(t *testing.T, w *world) {
	user := &provider.User{Identity: alice(w, ""), Permissions: []grant.Request{{}}, Ends: w.Now().Add(time.Hour)}
	reply, err := w.Root(t.Context(), w.lead, user, authority.Ask{})
	w.ok(err)
	w.hops["alice"] = hop{w.lead, reply}
	w.grow("lead")
	w.sql(`DELETE FROM people`)

	if stop := w.revoke(api.Target{Subject: "Alice"}); stop.UnknownSubject == nil || !slices.Equal(stop.UnknownSubject.Near, []string{"corp:alice"}) {
		t.Errorf("near matches: %+v", stop.UnknownSubject)
	}
	w.wantLive("alice lead")
	w.ok(signals.Heed(t.Context(), w.replica().Authority, provider.Signal{Provider: "corp", ID: "1", Issued: w.Now(), Names: user.Names()}))
	w.wantLive("lead")
}

func renamedApprover(t *testing.T, w *world) {
	w = w.startedWith("  leads:", "  subject_claim: email\n  operators: [{group: staff, roles: [approver]}]\n  leads:")
	signIns, err := people.New(t.Context(), w.Authority)
	w.ok(err)
	for i, step := range []struct{ sub, email, want string }{
		{"1", "ann", "corp:ann"}, {"2", "bob", "corp:ann corp:bob"}, {"1", "zoe", "corp:bob corp:zoe"}, {"1", "ann", "corp:ann corp:bob"},
	} {
		id := w.identified("corp", fmt.Sprintf(`"sub":%q,"email":%q,"groups":"staff"`, step.sub, step.email))
		w.ok(signIns.Begin(t.Context(), id, fmt.Sprint(i), ""))
		parties, err := w.Store.Read(t.Context()).Parties(api.Person, "", 10)
		w.ok(err)
		var approvers []string
		for _, p := range parties {
			if p.Roles != "" {
				approvers = append(approvers, p.Name)
			}
		}
		if got := strings.Join(approvers, " "); got != step.want {
			t.Errorf("after %s signed in as %s, the approvers are %s", step.sub, step.email, got)
		}
	}
}

func leaverLosesLinks(t *testing.T, w *world) {
	id := alice(w, "")
	w.ok(w.Store.Shared(t.Context(), func(tx *store.Tx) error {
		return errors.Join(w.Welcome(tx, id), tx.PutLinkedAccount(store.LinkedAccount{Subject: id.Subject, Connection: "github", ID: "1", Sealed: []byte{1}}))
	}))
	for _, leaver := range []bool{false, true} {
		w.ok(signals.Heed(t.Context(), w.Authority, provider.Signal{Provider: "corp", ID: fmt.Sprint(leaver), Issued: id.Issued, Names: id.Names(), Leaver: leaver}))
		if links, err := w.Store.Read(t.Context()).LinkedAccounts(id.Subject); err != nil || (len(links) == 0) != leaver {
			t.Errorf("leaver: %v, and %d links are left: %v", leaver, len(links), err)
		}
	}
}
