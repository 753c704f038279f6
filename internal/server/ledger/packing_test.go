package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// office records the loose entries of two people's trees, with every sort of decision among
// stops and approvals. It returns searches that each find some of them.
func (w *world) office() (searches []store.Search) {
	random := rand.New(rand.NewPCG(7, 8))
	var rows []store.Delegation
	var events []event.Event
	w.ok(w.store.Exclusive(w.t.Context(), func(tx *store.Tx) error {
		for i, subject := range []string{"ann", "bob", "lead"} {
			root := store.Delegation{ID: api.DelegationID.New(epoch), Agent: "lead", Subject: subject, RefreshHash: []byte{}}
			child := store.Delegation{ID: api.DelegationID.New(epoch), Parent: root.ID, Agent: fmt.Sprint("key", i), Name: "worker", Subject: subject, RefreshHash: []byte{}}
			root.Path, child.Path = root.ID, root.ID+"/"+child.ID
			root.Chain = fmt.Sprintf(`{"id":%q,"agent":"lead"}`, root.ID)
			child.Chain = root.Chain + fmt.Sprintf(`{"id":%q,"agent":%q}`, child.ID, child.Agent)
			for _, d := range []store.Delegation{root, child} {
				w.ok(tx.AddDelegation(d))
				rows = append(rows, d)
				events = append(events, event.Event{Time: epoch, Delegation: &event.Delegation{Delegation: api.Delegation{ID: d.ID, Agent: d.Agent, Subject: subject, Grant: []byte("{}")}}})
			}
		}
		return tx.AddParty(store.Party{DID: "lead", Kind: api.Lead, Name: "boss"})
	}))
	request, plan, standing := api.ApprovalID.New(epoch), api.PlanID.New(epoch), "sta_06haoi1d2g5c8n3k9f0t6u1m4s"
	events = append(events, event.Event{Time: epoch, Approval: &event.Approval{ID: request, Step: "denied", Plan: plan, Delegation: rows[1].ID, Tool: "files/a"}})
	for len(events) < 4*runLength {
		under := rows[random.IntN(len(rows))]
		e := denial(under, epoch.Add(time.Duration(random.IntN(40))*time.Second))
		d := e.Decision
		d.Subject, d.Tool, d.Micros = under.Subject, []string{"", "files/a", "files/b"}[random.IntN(3)], 1+random.Int64N(99)
		switch random.IntN(8) {
		case 0:
			d.Supervision = &event.Supervision{Approval: request}
		case 1:
			d.Supervision = &event.Supervision{ApprovedBy: []event.Approver{{Name: "fay", Standing: standing}}}
		case 2:
			e = event.Event{Time: e.Time, Stop: &event.Stop{Entry: revocation.Entry{Kind: revocation.Agent, Target: under.Agent}}}
		case 3:
			allowed := *d
			allowed.Verdict = event.Allowed
			events = append(events, event.Event{Time: e.Time, Decision: &allowed})
		default:
			d.Verdict = event.Allowed
		}
		events = append(events, e)
	}
	w.record(events...)
	w.ok(errorOf(w.File(w.t.Context())))
	span := func(a store.About) store.About {
		a.UntilMS = epoch.Add(time.Hour).UnixMilli()
		a.FromMS = epoch.UnixMilli()
		return a
	}
	searches = []store.Search{
		{}, {SubjectLead: "boss"}, {AgentName: store.Name{Text: "boss"}}, {AgentName: store.Name{Text: "worker"}}, {UnderName: store.Name{Text: "boss"}},
		{Under: rows[0].ID, UnderKind: revocation.Delegation}, {Under: "key1", UnderKind: revocation.Agent},
		{About: span(store.About{ID: request, Root: rows[0].ID})}, {About: span(store.About{ID: plan, IsPlan: true, Root: rows[0].ID})},
		{About: span(store.About{ID: standing, Tool: "files/a"})}, {SinceMS: epoch.UnixMilli() + 5000, BeforeMS: epoch.UnixMilli() + 9000},
	}
	for _, topic := range []event.Topic{
		{Kind: event.KindDecision}, {Kind: event.KindDelegation}, {Delegation: rows[1].ID}, {Agent: "lead"}, {Subject: "bob"}, {Verifier: "files"}, {Tool: "files/b"},
		{Verdict: event.Allowed}, {Verdict: event.Denied}, {Verdict: event.Overruled}, {Agent: "key0", Tool: "files/a", Verdict: event.Allowed},
	} {
		searches = append(searches, store.Search{Topic: topic})
	}
	return searches
}

func errorOf(_, _ int64, err error) error { return err }

// readings is all that a whole reader and ann's learn of the record, by question.
func (w *world) readings(searches []store.Search) map[string]string {
	var file bytes.Buffer
	w.ok(w.export(&file))
	all := w.all()
	read := map[string]string{"export": file.String()}
	for _, r := range []store.Reader{w.store.Read(w.t.Context()), w.store.ReadFor(w.t.Context(), "ann")} {
		for i, s := range searches {
			name := fmt.Sprintf("search %d for %q", i, r.Subject())
			s.Size, s.Limit, s.Subject = int64(len(all)), 150, cmp.Or(s.Subject, r.Subject())
			found := w.pagesOf(r, s)
			s.From = new(int64(100))
			followed, more, err := r.Search(s)
			if w.ok(err); r.Subject() == "" && len(found) < 2 {
				w.t.Errorf("%s finds too little to compare", name)
			}
			read[name] = fmt.Sprint(found, followed, more)
		}
		for _, e := range all[:16] {
			read[fmt.Sprint("entry ", e.Position, r.Subject())] = fmt.Sprint(r.EntryAt(e.Position)) + fmt.Sprint(r.EntriesOf(e.ID, 9))
		}
		read["counts"+r.Subject()] = fmt.Sprint(r.CountEntries(3, 300)) + fmt.Sprint(r.FirstSince(epoch.UnixMilli()+39_000, -1))
	}
	timings, err := w.store.Read(w.t.Context()).Timings("files", 0, 1000)
	w.ok(err)
	for _, e := range timings {
		read["timings"] += fmt.Sprint(e.TimeMS, e.Tool, e.Verdict, e.Micros)
	}
	return read
}

func TestPackingChangesNoAnswer(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		searches := w.office()
		want := w.readings(searches)
		same := func(when string, got map[string]string) {
			for question := range want {
				if got[question] != want[question] {
					t.Errorf("%s packing, %s differs:\n%.300s\n%.300s", when, question, got[question], want[question])
				}
			}
		}
		var packing sync.WaitGroup
		for _, r := range []*world{w.replica(), w.replica()} {
			packing.Go(func() {
				if err := r.Packer(slog.New(slog.DiscardHandler))(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		same("during", w.readings(searches))
		packing.Wait()
		if loose, err := w.store.Read(t.Context()).NextLoose(1); err != nil || loose.From < 4*runLength {
			t.Fatalf("packed up to %d: %v", loose.From, err)
		}
		same("after", w.readings(searches))
	})
}

func TestADenialOverrulesWhereverTheCallIsKept(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		calls := make([]event.Event, runLength)
		for i := range calls {
			calls[i] = denial(store.Delegation{}, epoch)
			calls[i].Decision.Verdict = event.Allowed
		}
		overrule := func(i int, verifier string) {
			e := denial(store.Delegation{}, epoch)
			e.Decision.ID, e.Decision.Verifier = calls[i].Decision.ID, verifier
			w.record(e)
			w.ok(w.CatchUp(t.Context()))
		}
		w.record(calls...)
		w.ok(w.CatchUp(t.Context()))
		stale, err := w.store.Read(t.Context()).NextLoose(runLength)
		w.ok(err)
		overrule(1, "files") // between a packer's reading and its writing
		w.ok(w.store.Pack(t.Context(), stale))
		_, _, err = w.pack(t.Context())
		w.ok(err)
		overrule(2, "files")
		overrule(3, "another")
		for _, e := range w.all() {
			if (e.Verdict == event.Overruled) != (e.Position == 1 || e.Position == 2) {
				t.Errorf("entry %d is %s", e.Position, e.Verdict)
			}
		}
	})
}

func TestRetentionTakesOnlyTheOldPartOfAPack(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		var events []event.Event
		for i := range 6 * runLength {
			events = append(events, denial(store.Delegation{}, epoch.Add(time.Duration(i+i%3*200)*time.Second)))
		}
		w.record(events...)
		_, earlier := w.audit(nil)
		stale, err := w.store.Read(t.Context()).NextLoose(runLength)
		w.ok(err)
		for _, age := range []time.Duration{100 * time.Second, 900 * time.Second, 2000 * time.Second} {
			limit := epoch.Add(age)
			w.ok(errors.Join(w.Prune(t.Context(), limit, limit), w.store.Pack(t.Context(), stale)))
			kept := slices.DeleteFunc(slices.Clone(events), func(e event.Event) bool { return e.Time.Before(limit) })
			if report, _ := w.audit(earlier); int(report.Decisions) != len(kept) || int(report.Removed) != len(events)-len(kept) {
				t.Errorf("after %v, want %d kept: %+v", age, len(kept), report)
			}
		}
	})
}

func TestLongEntriesAreSplitAmongPacksAndPages(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.packs.Store(true)
	long := event.Event{Time: epoch, Delegation: &event.Delegation{Delegation: api.Delegation{Grant: []byte(`"` + strings.Repeat("x", 1<<18) + `"`)}}}
	w.record(slices.Repeat([]event.Event{long}, leastPacked)...)
	page, err := w.Export(t.Context(), event.ExportQuery{})
	if report, _ := w.audit(nil); err != nil || page.Next == nil || report.Size != leastPacked || report.Removed != 0 {
		t.Errorf("%d lines on the first page, %+v, %v", len(page.Lines), report, err)
	}
}
