package authority_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const filesURL, mailURL = "https://files.example", "https://mail.example"

func TestWhomAStopConcerns(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"a stop of one delegation skips other audiences": testSkips,
		"nobody is skipped after a move":                 testNoSkipAfterMove,
		"nobody is skipped after a removal":              testNoSkipAfterRemoval,
		"a URL may have become a name, and moved":        testURLThatMoved,
		"a close does not confirm a wider stop":          testNarrowCloseOfWideStop,
		"a change waits for an earlier close":            testChangeAfterClose,
		"only those concerned are woken":                 testWakes,
	})
}

// enrolVerifier enrols or moves a verifier.
func (w *world) enrolVerifier(name, url string, by authority.Requester) authority.Requester {
	w.t.Helper()
	_, err := w.Apply(w.t.Context(), w.admin, api.Roster{Parties: []api.Enrolment{{Kind: api.Verifier, Name: name, DID: by.DID, Audience: url}}})
	w.ok(err)
	return by
}

// syncAs is the first sync of a process that states an audience, or none.
func (w *world) syncAs(ctx context.Context, by authority.Requester, serves, instance string, wait bool) error {
	state, err := w.Store.Read(ctx).State()
	if by.Serves = serves; err == nil {
		_, err = w.Sync(ctx, by, api.SyncRequest{Instance: instance, Nonce: rand.Text(), Generation: state.Generation, Have: state.Head, Wait: wait})
	}
	return err
}

// waitsFor names the processes that a stop waits for, of three that keep syncing until it is final.
func (w *world) waitsFor(mail authority.Requester, end func()) string {
	w.t.Helper()
	patient := *w
	patient.lease = time.Minute
	replica := patient.replica()
	defer replica.Close()
	processes := map[string]string{"files": filesURL, "mail": mailURL, "released": ""}
	syncAll := func() {
		for instance, serves := range processes {
			if err := replica.syncAs(w.t.Context(), mail, serves, instance, false); err != nil {
				w.t.Error(err)
			}
		}
	}
	syncAll()
	func() {
		var syncing sync.WaitGroup
		defer syncing.Wait()
		ctx, final := context.WithCancel(w.t.Context())
		defer final()
		syncing.Go(func() {
			for client.Sleep(ctx, 20*time.Millisecond) {
				syncAll()
			}
		})
		end()
	}()
	for instance := range processes {
		_, err := replica.Leave(w.t.Context(), mail, api.LeaveRequest{Instance: instance})
		w.ok(err)
	}
	var waited []string
	for _, c := range w.confirmations()[0].Verifiers {
		waited = append(waited, c.Instance)
	}
	return strings.Join(waited, " ")
}

// confirmations lists those on record, newest first.
func (w *world) confirmations() (found []event.Confirmation) {
	w.t.Helper()
	page, err := report.On(w.Authority).Entries(w.t.Context(), w.admin, event.Query{Kind: event.KindConfirmation, Limit: 1000})
	w.ok(err)
	for _, entry := range page.Entries {
		found = append(found, *entry.Event.Confirmation)
	}
	slices.SortFunc(found, func(x, y event.Confirmation) int { return int(y.Stop) - int(x.Stop) })
	return found
}

func (w *world) closer(label string) func() {
	return func() { w.ok(w.End(w.t.Context(), w.lead, w.hops[label].reply.AccessToken)) }
}

func (w *world) wantWait(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s waited for %q, want %q", what, got, want)
	}
}

func testSkips(_ *testing.T, w *world) {
	mail := w.enrolVerifier("mail", mailURL, stranger())
	w.grow("lead→a", "lead→b", "lead→c", "lead→lost")
	w.sql(`DELETE FROM delegations WHERE name = 'lost'`)
	w.wantWait("a close", w.waitsFor(mail, w.closer("a")), "files released")
	for serves, want := range map[string]string{filesURL: w.hops["a"].reply.Delegation, "": w.hops["a"].reply.Delegation, mailURL: "[]"} {
		mail.Serves = serves
		reply, err := w.Sync(w.t.Context(), mail, api.SyncRequest{Instance: "mail", Nonce: "n"})
		if w.ok(err); !strings.Contains(string(reply.Entries), want) {
			w.t.Errorf("a process that serves %q is sent %s", serves, reply.Entries)
		}
	}
	w.wantWait("a stop by id", w.waitsFor(mail, func() { w.revoke(named(w.hops["b"].reply.Delegation)) }), "files released")
	w.wantWait("a stop of a key", w.waitsFor(mail, func() { w.revoke(named("c")) }), "files mail released")
	w.wantWait("a close without a row", w.waitsFor(mail, w.closer("lost")), "files mail released")
}

func testNoSkipAfterMove(t *testing.T, w *world) {
	mail := w.enrolVerifier("mail", mailURL, stranger())
	w.grow("lead→a", "lead→b", "lead→c")
	w.enrolVerifier("files", "https://moved.example", w.files)
	w.wantWait("a close", w.waitsFor(mail, w.closer("a")), "files mail released")

	w.ok(w.Ledger.CatchUp(t.Context()))
	w.ahead.Add(int64(authority.TokensLast - time.Minute))
	restarted := w.replica()
	w.wantWait("a close after a restart", w.waitsFor(mail, restarted.closer("b")), "files mail released")
	w.ahead.Add(int64(2 * time.Minute))
	w.wantWait("a close once old tokens are gone", w.waitsFor(mail, w.closer("c")), "released")
}

func testNoSkipAfterRemoval(t *testing.T, w *world) {
	mail := w.enrolVerifier("mail", mailURL, stranger())
	w.enrolVerifier("other", "https://other.example", stranger())
	w.grow("lead→a")
	_, err := w.Remove(t.Context(), w.admin, api.PartyName{Kind: api.Verifier, Name: "other"})
	w.ok(err)
	w.wantWait("a close", w.waitsFor(mail, w.closer("a")), "files mail released")
}

func testURLThatMoved(t *testing.T, w *world) {
	const early = "https://early.example"
	w.lead = stranger()
	_, err := w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Lead, Name: "early", DID: w.lead.DID, Grant: []byte(`{"audience":["` + early + `"]}`)})
	w.ok(err)
	w.grow("root")
	mail := w.enrolVerifier("mail", early, stranger())
	child, err := w.Delegate(t.Context(), w.lead, w.token(w.hops["root"]), authority.Child{DID: w.lead.DID}, authority.Ask{Grant: grant.Request{}.WithAudience("mail")})
	w.ok(err)
	w.enrolVerifier("mail", mailURL, mail)
	w.ahead.Add(int64(2 * authority.TokensLast))
	if child, err = w.Refresh(t.Context(), w.lead, child.RefreshToken, authority.Ask{}); err != nil || !w.token(hop{reply: child}).IsFor(mailURL) {
		t.Fatalf("the child's token is not for the new URL: %v", err)
	}
	w.wantWait("a close of its parent", w.waitsFor(mail, w.closer("root")), "files mail released")
}

func testWakes(t *testing.T, w *world) {
	mail := w.enrolVerifier("mail", mailURL, stranger())
	w.grow("lead→a→b", "lead→c", "lead→d")
	w.lease = 5 * time.Minute
	other := w.replica()
	woken := make(chan string, 5)
	hold := func(name string, request func() error) {
		go func() {
			if err := request(); err != nil {
				name = err.Error()
			}
			woken <- name
		}()
	}
	for instance, serves := range map[string]string{"files": filesURL, "mail": mailURL, "released": ""} {
		hold(instance, func() error {
			if err := other.syncAs(t.Context(), mail, serves, instance, true); err != nil {
				return err
			}
			_, err := other.Leave(t.Context(), mail, api.LeaveRequest{Instance: instance})
			return err
		})
	}
	for _, name := range []string{"b", "c"} {
		hold(name, func() error {
			_, err := other.Watch(t.Context(), w.lead, api.WatchRequest{Delegation: w.hops[name].reply.Delegation, Wait: true})
			return err
		})
	}
	testenv.Eventually(t, "the requests to be held", func() bool { return other.Listening() == cap(woken) })
	want := func(names ...string) {
		t.Helper()
		var got []string
		for range names {
			got = append(got, <-woken)
		}
		if slices.Sort(got); !slices.Equal(got, names) {
			t.Errorf("woken: %q, want %q", got, names)
		}
	}
	watchedByC := stop.NameOf(revocation.Entry{Kind: revocation.Delegation, Target: w.hops["c"].reply.Delegation})
	if other.Rings(watchedByC, w.closer("a")) {
		t.Error("a sibling's close rang for c")
	}
	want("b", "files", "released")
	health, err := report.On(other.Authority).Health(t.Context(), w.admin, event.HealthQuery{After: "host"})
	if w.ok(err); health.Verifiers[0].Instances != 1 || health.Verifiers[0].Behind != 0 || other.Listening() != 2 {
		t.Errorf("%d requests are held, and the skipped verifier is %+v", other.Listening(), health.Verifiers[0])
	}
	w.revoke(named("c"))
	want("c", "mail")
}

// silent gives a process a lease that it never renews, and returns when that began.
func (w *world) silent(by authority.Requester, serves string) time.Time {
	w.lease = 2 * time.Second
	leased := time.Now()
	w.ok(w.replica().syncAs(w.t.Context(), by, serves, "paused", false))
	return leased
}

func testNarrowCloseOfWideStop(t *testing.T, w *world) {
	mail := w.enrolVerifier("mail", mailURL, stranger())
	w.grow("lead→a")
	w.silent(mail, mailURL)
	_, err := w.BeginRevoke(t.Context(), w.admin, api.StopRequest{Target: named("lead")}, "")
	w.ok(err)
	w.closer("a")()
	w.wantUnacknowledged()
}

func testChangeAfterClose(t *testing.T, w *world) {
	w.grow("root")
	leased := w.silent(w.files, filesURL)
	_, err := w.BeginRevoke(t.Context(), w.admin, api.StopRequest{Target: named(w.hops["root"].reply.Delegation)}, "")
	w.ok(err)
	narrower := api.Enrolment{Kind: api.Lead, Name: "lead", DID: w.lead.DID, Grant: []byte(`{"audience":["files"],"scope":[]}`)}
	_, err = w.Apply(t.Context(), w.admin, api.Roster{Parties: []api.Enrolment{narrower}})
	if w.ok(err); time.Since(leased) < w.lease {
		t.Errorf("apply returned %v into the lease", time.Since(leased))
	}
}
