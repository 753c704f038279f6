package authority_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/backup"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/signals"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestRestoreWithALaterExport(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"repeats only what restricts":   repeatsWhatRestricts,
		"takes only its own, and whole": takesOnlyItsOwnExport,
		"keeps verifiers' names":        keepsRekeyedVerifiersNames,
	})
}

func (w *world) location() store.Location {
	if w.driver == "pgx" {
		return store.Location{Postgres: w.source}
	}
	return store.Location{File: w.source}
}

func (w *world) backup() []byte {
	w.ok(w.Ledger.CatchUp(w.t.Context()))
	var file bytes.Buffer
	_, err := w.location().Backup(w.t.Context(), &file)
	w.ok(err)
	return file.Bytes()
}

// rolledBack returns the world on a copy of a backup, as the database's own tools would leave it.
func (w world) rolledBack(saved []byte) *world {
	if w.source = filepath.Join(w.t.TempDir(), "mandat.db"); w.driver == "pgx" {
		w.source = testenv.Database(w.t)
	} else {
		w.ok(os.WriteFile(w.source, nil, 0o600))
	}
	from, err := backup.NewReader(bytes.NewReader(saved))
	w.ok(err)
	_, err = w.location().Restore(w.t.Context(), from, func(*store.Tx) error { return nil })
	w.ok(err)
	return w.replica()
}

func (w *world) export() (lines []string) {
	for q := new(event.ExportQuery); q != nil; {
		page, err := w.Ledger.Export(w.t.Context(), *q)
		w.ok(err)
		for _, line := range page.Lines {
			text, err := json.Marshal(&line)
			w.ok(err)
			lines = append(lines, string(audit.ASCII(text)))
		}
		q = page.Next
	}
	return lines
}

// restore works in place for a zero time.
func (w *world) restore(taken time.Time, export []string) (restored authority.Restored, err error) {
	later, err := authority.ReadExport(w.t.Context(), strings.NewReader(strings.Join(export, "\r\n")))
	if err != nil {
		return restored, err
	}
	defer later.Close()
	err = w.Store.Exclusive(w.t.Context(), func(tx *store.Tx) error {
		o, err := authority.NewOffline(tx, w.Vault, w.Now)
		if err == nil {
			restored, err = o.Restore(taken, later)
		}
		return err
	})
	return restored, err
}

func repeatsWhatRestricts(t *testing.T, w *world) {
	ctx, keys := t.Context(), map[string]did.DID{"lead": w.lead.DID, "new": did.NewKey().DID()}
	enrol := func(w *world, name string) error {
		if keys[name].IsZero() {
			keys[name] = did.NewKey().DID()
		}
		_, err := w.Enrol(ctx, w.admin, api.Enrolment{Kind: api.Lead, Name: name, DID: keys[name], Grant: []byte(`{"audience":["files"],"scope":["read"]}`)})
		return err
	}
	resume := func(w *world, target api.Target) {
		_, err := w.Resume(ctx, w.admin, api.ResumeRequest{Target: target})
		w.ok(err)
	}
	for _, name := range []string{"blocked", "resumed", "removed", "rekeyed", "narrowed", "pardoned"} {
		w.ok(enrol(w, name))
	}
	w.revoke(named("pardoned"))
	saved, before := w.backup(), w.Now().Add(-time.Minute)

	for _, name := range []string{"blocked", "resumed", "removed"} {
		w.revoke(named(name))
	}
	resume(w, named("resumed"))
	resume(w, named("pardoned"))
	w.ok(enrol(w, "brief"))
	w.ok(enrol(w, "added"))
	for _, name := range []string{"removed", "brief"} {
		_, err := w.Remove(ctx, w.admin, api.PartyName{Kind: api.Lead, Name: name})
		w.ok(err)
	}
	_, err := w.Rekey(ctx, w.admin, api.NewKey{PartyName: api.PartyName{Kind: api.Lead, Name: "rekeyed"}, DID: keys["new"]})
	w.ok(err)
	_, err = w.Apply(ctx, w.admin, api.Roster{Parties: []api.Enrolment{{Kind: api.Lead, Name: "narrowed", DID: keys["narrowed"], Grant: []byte(`{"audience":["files"],"scope":[]}`)}}})
	w.ok(err)
	w.revoke(api.Target{Subject: "corp:mallory"})
	// Neither of alice's two stops blocks her.
	_, err = w.Revoke(ctx, w.aliceSignsIn(), allOfAlices)
	w.ok(err)
	w.rootForAlice("alice")
	w.ok(signals.Heed(ctx, w.Authority, provider.Signal{Provider: "corp", ID: "1", Issued: before, Names: alice(w, "").Names()}))
	w.revoke(api.Target{All: true})
	export := w.export()

	for how, taken := range map[string]time.Time{"from a backup": before, "in place": {}} {
		t.Log(how)
		r := w.rolledBack(saved)
		if taken.IsZero() {
			r.grow("meanwhile") // so its log is no longer the export's beginning
			r.ok(r.Ledger.CatchUp(ctx))
		}
		restored, err := r.restore(taken, export)
		r.ok(err)
		wantLost(t, restored.Export.Repeated, "ban lead removed", "ban lead brief", "ban lead rekeyed",
			"block agent blocked", "block subject corp:mallory", "block everyone", "sign-out subject corp:alice")
		wantLost(t, restored.Export.NotRepeated, "enrolment lead added", "rekey lead rekeyed", "change lead narrowed", "resume agent pardoned")
		if !restored.Export.AllStopped || restored.NoAdmin {
			t.Errorf("the report is %+v", restored)
		}

		r = r.replica()
		resume(r, api.Target{All: true})
		for name, key := range keys {
			_, err := r.Root(ctx, authority.Requester{DID: key}, nil, authority.Ask{})
			if want := slices.Contains([]string{"lead", "resumed", "narrowed"}, name); (err == nil) != want {
				t.Errorf("a root for %s: %v", name, err)
			}
		}
		for _, name := range []string{"removed", "brief", "rekeyed"} {
			r.refused(enrol(r, name), api.Conflict, "banned for good")
		}
		rootFor := func(sub string, issued time.Time) error {
			id := &provider.Identity{Provider: "corp", Sub: sub, Subject: "corp:" + sub, Issued: issued}
			_, err := r.Root(ctx, r.lead, &provider.User{Identity: id, Permissions: []grant.Request{{}}, Ends: r.Now().Add(time.Hour)}, authority.Ask{})
			return err
		}
		if err := rootFor("mallory", r.Now()); err == nil || !strings.Contains(err.Error(), "is stopped") {
			t.Errorf("a root for mallory: %v", err)
		}
		r.refused(rootFor("alice", before), api.InvalidRequest, "signed out")
		r.ok(rootFor("alice", r.Now()))

		t.Log("all of it is on record, for the next restore")
		again, err := w.rolledBack(saved).restore(before, r.export())
		r.ok(err)
		wantLost(t, again.Export.Repeated, "ban lead removed", "ban lead brief", "ban lead rekeyed",
			"block agent blocked", "block subject corp:mallory", "sign-out subject corp:alice")
	}
}

func keepsRekeyedVerifiersNames(t *testing.T, w *world) {
	ctx, saved := t.Context(), w.backup()
	enrol := func(w *world, name string, key did.DID) error {
		_, err := w.Enrol(ctx, w.admin, api.Enrolment{Kind: api.Verifier, Name: name, DID: key, Audience: "https://" + name + ".example/new"})
		return err
	}
	rekey := func(w *world, name string, key did.DID) error {
		_, err := w.Rekey(ctx, w.admin, api.NewKey{PartyName: api.PartyName{Kind: api.Verifier, Name: name}, DID: key})
		return err
	}
	first, err := w.Store.Read(ctx).PartyNamed(api.Verifier, "files")
	w.ok(err)
	second, third, early, late := did.NewKey().DID(), did.NewKey().DID(), did.NewKey().DID(), did.NewKey().DID()
	w.ok(errors.Join(rekey(w, "files", second), rekey(w, "files", third), enrol(w, "added", early), rekey(w, "added", late)))

	r := w.rolledBack(saved)
	restored, err := r.restore(w.Now(), w.export())
	r.ok(err)
	wantLost(t, restored.Export.NotRepeated, "rekey verifier files", "enrolment verifier added")
	r = r.replica()
	again := w.rolledBack(saved)
	_, err = again.restore(w.Now(), r.export())
	r.ok(err)
	r.ok(enrol(r, "added", late))
	for _, r := range []*world{r, again.replica()} {
		now, err := r.Store.Read(ctx).PartyNamed(api.Verifier, "files")
		if r.ok(err); now.DID == first.DID || now.DID == third.String() || now.Audience != first.Audience {
			t.Errorf("the verifier is %+v", now)
		}
		r.refused(rekey(r, "files", second), api.Conflict, "banned for good")
		r.refused(rekey(r, "files", early), api.Conflict, "banned for good")
		r.ok(rekey(r, "files", third))
	}
}

func wantLost(t *testing.T, got []authority.Lost, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(l authority.Lost, start string) bool { return strings.HasPrefix(l.What+" "+l.Of, start) }) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func takesOnlyItsOwnExport(t *testing.T, w *world) {
	older, sibling := w.export(), w.rolledBack(w.backup())
	sibling.grow("elsewhere→and→on")
	w.grow("lead")
	r := w.rolledBack(w.backup())
	w.revoke(named(w.lead.DID.String()))
	export := w.export()
	stop := slices.IndexFunc(export, func(line string) bool { return strings.Contains(line, `"stop":{`) })
	with := func(lines ...string) []string { return slices.Concat(export[:stop], lines, export[stop+1:]) }
	hashes, _, _ := strings.Cut(export[stop], `,"entry"`)
	before := r.export()
	for cause, file := range map[string][]string{
		"another authority's":     newWorld(t, "sqlite", filepath.Join(t.TempDir(), "other.db")).export(),
		"older than":              older,
		"does not continue":       sibling.export(),
		"it was changed":          with(strings.Replace(export[stop], `"agent"`, `"subject"`, 1)),
		"lines were dropped":      with(),
		"has lost its body":       with(hashes + "}"),
		"without a checkpoint":    export[:len(export)-1],
		"0 come before it":        export[len(export)-1:],
		"not a line of an export": {`{"kind":"stop"}`},
		"empty":                   nil,
	} {
		if _, err := r.restore(w.Now(), file); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if !slices.Equal(before, r.export()) {
		t.Error("a refused export changed the record")
	}
}
