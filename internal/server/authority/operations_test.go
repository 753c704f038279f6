package authority_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestOperations(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"an old key is banned for good":         testOldKeyIsBanned,
		"an admin remains":                      testAnAdminRemains,
		"a withdrawn verifier is waited out":    testWithdrawnVerifier,
		"a roster applies whole, and once":      testApply,
		"a narrower grant stops what exceeds":   testNarrowing,
		"a key is published, signs and retires": testRotation,
		"a compromised key's work is undone":    testCompromise,
		"a renewal lifts a halt":                testRenewal,
		"a new secret opens all":                testReseal,
	})
}

var (
	theLead  = api.PartyName{Kind: api.Lead, Name: "lead"}
	theFiles = api.PartyName{Kind: api.Verifier, Name: "files"}
	theAdmin = api.PartyName{Kind: api.Operator, Name: "operator"}
)

func (w *world) apply(roster api.Roster) api.Changes {
	w.t.Helper()
	made, err := w.Apply(w.t.Context(), w.admin, roster)
	w.ok(err)
	return made
}

func (w *world) leadWith(ceiling string) api.Enrolment {
	return api.Enrolment{Kind: api.Lead, Name: "lead", DID: w.lead.DID, Grant: []byte(ceiling)}
}

func operator(name string, by authority.Requester, role api.Role) api.Enrolment {
	return api.Enrolment{Kind: api.Operator, Name: name, DID: by.DID, Roles: []api.Role{role}}
}

func (w *world) offline(fn func(authority.Offline) error) {
	w.t.Helper()
	w.ok(w.Store.Exclusive(w.t.Context(), func(tx *store.Tx) error {
		o, err := authority.NewOffline(tx, w.Vault, w.Now)
		if err != nil {
			return err
		}
		return fn(o)
	}))
}

func testOldKeyIsBanned(t *testing.T, w *world) {
	w.grow("lead→a")
	old, fresh := w.lead, stranger()
	made, err := w.Rekey(t.Context(), w.admin, api.NewKey{PartyName: theLead, DID: fresh.DID})
	if w.ok(err); len(made.Changes) != 1 || made.Changes[0].Stopped != 1 {
		t.Errorf("the report: %+v", made)
	}
	w.lead = fresh
	w.grow("lead#2")
	w.wantLive("lead#2")

	_, err = w.Root(t.Context(), old, nil, authority.Ask{})
	w.refused(err, api.InvalidClient, "not an enrolled lead")
	_, err = w.Enrol(t.Context(), w.admin, operator("again", old, api.Auditor))
	w.refused(err, api.Conflict, "banned for good")
	_, err = w.Rekey(t.Context(), w.admin, api.NewKey{PartyName: theLead, DID: old.DID})
	w.refused(err, api.Conflict, "banned for good")
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: named(old.DID.String())})
	w.refused(err, api.Conflict, "banned for good")
	_, err = w.delegate(w.hops["lead#2"], old, "")
	w.refused(err, api.InvalidRequest, "banned for good")

	// The name now means the new key alone.
	w.revoke(named("lead"))
	_, err = w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: named("lead")})
	w.ok(err)
	w.grow("lead#3→b")
	for _, want := range []int{1, 0} {
		if made, err = w.Remove(t.Context(), w.admin, theLead); err != nil || len(made.Changes) != want {
			t.Errorf("remove: %+v, %v", made, err)
		}
	}
	w.wantLive("")
	_, err = w.Remove(t.Context(), w.admin, api.PartyName{Kind: api.Lead, Name: "nobody"})
	w.refused(err, api.NotFound, "nobody")
}

func testAnAdminRemains(t *testing.T, w *world) {
	pager, second := stranger(), stranger()
	w.apply(api.Roster{Parties: []api.Enrolment{operator("pager", pager, api.OnCall)}})
	_, err := w.Remove(t.Context(), w.admin, theAdmin)
	w.refused(err, api.Conflict, "no operator with the role admin")
	for _, roster := range []api.Roster{
		{Parties: []api.Enrolment{operator("operator", w.admin, api.Auditor)}},
		{Prune: []api.PartyKind{api.Operator}},
	} {
		_, err = w.Apply(t.Context(), w.admin, roster)
		w.refused(err, api.Conflict, "no operator with the role admin")
	}
	_, err = w.Remove(t.Context(), pager, theLead)
	w.refused(err, api.AccessDenied, "admin")
	_, err = w.Apply(t.Context(), pager, api.Roster{})
	w.refused(err, api.AccessDenied, "admin")
	for _, compromised := range []bool{false, true} {
		_, err = w.Rotate(t.Context(), pager, api.RotateRequest{Compromised: compromised})
		w.refused(err, api.AccessDenied, "admin")
	}

	w.offline(func(o authority.Offline) error {
		_, err := o.Recover("operator", second.DID)
		return err
	})
	_, err = w.Remove(t.Context(), w.admin, theLead)
	w.refused(err, api.AccessDenied, "not an operator")
	_, err = w.Remove(t.Context(), second, theLead)
	w.ok(err)
}

func testWithdrawnVerifier(t *testing.T, w *world) {
	w.grow("lead")
	asked := time.Now()
	last, _, err := w.sync("one", api.SyncReply{})
	w.ok(err)
	fresh := stranger()
	_, err = w.Rekey(t.Context(), w.admin, api.NewKey{PartyName: theFiles, DID: fresh.DID})
	if w.ok(err); time.Since(asked) < w.lease {
		t.Error("rekey returned while the old key held a lease")
	}
	_, _, err = w.sync("one", last)
	w.refused(err, api.InvalidClient, "not an enrolled verifier")

	w.files, asked = fresh, time.Now()
	_, lease, err := w.sync("two", api.SyncReply{})
	if w.ok(err); lease.Verifier != "files" || lease.Audience != "https://files.example" {
		t.Errorf("the new key's lease: %+v", lease)
	}
	w.wantLive("lead")
	// A removal whose own wait was cut short.
	w.ok(w.Store.Exclusive(t.Context(), func(tx *store.Tx) error {
		p, err := tx.Party(fresh.DID.String())
		return errors.Join(err, tx.RemoveParty(p, 0, 1))
	}))
	if w.revoke(named("lead")); time.Since(asked) < w.lease {
		t.Error("a stop returned while a removed verifier held a lease")
	}
}

func summary(made api.Changes) string {
	var words []string
	for _, c := range made.Changes {
		words = append(words, map[bool]string{true: "+"}[c.Before == nil]+map[bool]string{true: "-"}[c.After == nil]+c.Party().Name)
	}
	return strings.Join(words, " ")
}

func testApply(t *testing.T, w *world) {
	mail := api.Enrolment{Kind: api.Verifier, Name: "mail", DID: stranger().DID, Audience: "https://mail.example"}
	lead := w.leadWith(`{"audience":["https://mail.example"],"scope":["read"]}`)
	lead.Owner, lead.RuleOfTwo = "the platform team", true
	roster := api.Roster{Parties: []api.Enrolment{lead, operator("pager", stranger(), api.OnCall), mail}}
	recorded := func() int64 {
		size, err := w.Ledger.Size(t.Context())
		w.ok(err)
		return size
	}
	before := recorded()

	for text, bad := range map[string]api.Enrolment{
		"listed twice":  mail,
		"the same DID":  operator("twin", authority.Requester{DID: mail.DID}, api.Auditor),
		`"odd": unknow`: operator("odd", stranger(), "root"),
		"is the verifi": operator("thief", w.files, api.Auditor),
	} {
		_, err := w.Apply(t.Context(), w.admin, api.Roster{Parties: append(slices.Clone(roster.Parties), bad)})
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	dry := roster
	if dry.DryRun = true; summary(w.apply(dry)) != "+mail lead +pager" || recorded() != before {
		t.Fatal("a refused roster or a dry run left something behind")
	}
	if got := summary(w.apply(roster)); got != "+mail lead +pager" || recorded() != before+3 {
		t.Errorf("applied %q, with %d events", got, recorded()-before)
	}
	if got := summary(w.apply(roster)); got != "" || recorded() != before+3 {
		t.Errorf("a repeat changed %q", got)
	}
	roster.Prune = []api.PartyKind{api.Verifier, api.Lead}
	if got := summary(w.apply(roster)); got != "-files" {
		t.Errorf("pruned %q", got)
	}
}

func testNarrowing(t *testing.T, w *world) {
	regrant := func(scopes string) api.Changes {
		return w.apply(api.Roster{Parties: []api.Enrolment{w.leadWith(`{"audience":["files"],"scope":[` + scopes + `]}`)}})
	}
	w.grow("lead#reads→a")
	regrant(`"read","write"`)
	w.grow("lead#writes→b")
	w.wantLive("a b lead#reads lead#writes")
	asked := time.Now()
	_, _, err := w.sync("silent", api.SyncReply{})
	w.ok(err)
	if made := regrant(`"read"`); made.Changes[0].Stopped != 1 || time.Since(asked) < w.lease {
		t.Errorf("after %v: %+v", time.Since(asked), made)
	}
	w.wantLive("a lead#reads")

	// Past the limit, one entry stops them all and leaves the lead free.
	w.sql(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO delegations SELECT id || i, id || i, parent, lead, agent, subject, name, intent, granted, chain,
		supervised, generation, epoch, created_ms, ends, refresh_hash, 0 FROM delegations, n WHERE id = '%s'`,
		authority.MaxSingleStops, w.hops["lead#reads"].reply.Delegation))
	made := regrant(`"list"`)
	state, err := w.Store.Read(t.Context()).State()
	if w.ok(err); made.Changes[0].Stopped != authority.MaxSingleStops+1 || state.Head != 2 {
		t.Errorf("%+v, with %d entries", made, state.Head)
	}
	w.grow("lead#lists")
	w.wantLive("lead#lists")
}

// keyStates lists the states of the keys for tokens, and counts the published ones.
