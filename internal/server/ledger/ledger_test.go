package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

func (w *world) all() []store.Entry {
	size, err := w.Size(w.t.Context())
	w.ok(err)
	found, _, err := w.store.Read(w.t.Context()).Search(store.Search{Size: size, From: new(int64), Limit: 1 << 20})
	w.ok(err)
	return found
}

func TestReplicasSequenceEachEventOnce(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		const replicas, writers, each = 3, 2, 20
		var working sync.WaitGroup
		for range replicas {
			r := w.replica()
			for range writers {
				working.Go(func() {
					for range each {
						e := denial(store.Delegation{}, epoch)
						err := errors.Join(r.store.Shared(t.Context(), func(tx *store.Tx) error { return tx.Record(e) }), r.CatchUp(t.Context()))
						if found, _ := r.store.Read(t.Context()).EntriesOf(e.Decision.ID, 5); err != nil || len(found) != 1 {
							t.Errorf("right after its commit an event has %d entries: %v", len(found), err)
						}
					}
				})
			}
		}
		working.Wait()
		if report, _ := w.audit(nil); report.Size != replicas*writers*each {
			t.Errorf("the log has %d entries", report.Size)
		}
	})
}

func TestAnEventThatCommitsLateIsNotSkipped(t *testing.T) {
	w := onPostgres(t)
	first, late, last := denial(store.Delegation{}, epoch), denial(store.Delegation{}, epoch), denial(store.Delegation{}, epoch)
	w.record(first)
	var earlier *audit.Checkpoint
	w.ok(w.store.Shared(t.Context(), func(tx *store.Tx) error {
		err := tx.Record(late) // takes its number now
		w.record(last)
		_, earlier = w.audit(nil)
		return err
	}))
	w.audit(earlier)
	if got := w.all(); len(got) != 3 || got[1].ID != last.Decision.ID || got[2].ID != late.Decision.ID {
		t.Errorf("got %+v", got)
	}
}

func TestEveryEntryHasAReceipt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		for _, run := range []int{1, 2, runLength + 3, 7} {
			w.record(slices.Repeat([]event.Event{denial(store.Delegation{}, epoch)}, run)...)
			w.ok(w.CatchUp(t.Context()))
		}
		for _, e := range w.all() {
			receipt, err := w.Receipt(t.Context(), e)
			w.ok(err)
			report, err := audit.Verify(t.Context(), bytes.NewReader(lineOf(receipt)), audit.Options{})
			if err != nil || len(report.Problems) > 0 || report.Receipt.Index != e.Position {
				t.Fatalf("entry %d: %+v, %v", e.Position, report, err)
			}
		}
	})
}

func TestLongEntriesEndAPageEarly(t *testing.T) {
	t.Parallel()
	w, long := onSQLite(t), event.Event{Time: epoch, Stop: &event.Stop{Reason: strings.Repeat("x", 1<<20)}}
	w.record(slices.Repeat([]event.Event{long}, 9)...)
	page, err := w.Export(t.Context(), event.ExportQuery{})
	if report, _ := w.audit(nil); err != nil || page.Next == nil || report.Size != 9 || report.Removed != 0 {
		t.Errorf("%d lines on the first page, %+v, %v", len(page.Lines), report, err)
	}
}

// Each search, paged, must find what a plain filter over all entries finds.
func TestSearch(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		// a → b → c, and d. The trees of a and b are too large to be read whole.
		a := w.delegate(store.Delegation{}, "a", epoch)
		b := w.delegate(a, "b", epoch)
		rows := []store.Delegation{a, b, b, b, w.delegate(b, "c", epoch), w.delegate(store.Delegation{}, "d", epoch)}
		var events []event.Event
		for i := range 3600 {
			events = append(events, denial(rows[random.IntN(len(rows))], epoch.Add(time.Duration(i/8+random.IntN(50))*time.Second)))
			d := events[i].Decision
			d.Subject, d.Verifier, d.Tool, d.Verdict = pick("ana", "bo"), pick("x", "y"), pick("", "x/1", "x/2"), event.Verdict(pick("allowed", "denied"))
		}
		for _, agent := range []string{"a", "b", "c", "d", "unused"} {
			events = append(events, event.Event{Time: epoch, Stop: &event.Stop{Entry: revocation.Entry{Kind: revocation.Agent, Target: agent}}})
		}
		w.record(events...)
		all := w.all()
		for under, want := range map[string]int{"a": 3, "c": 1, "unused": 1} {
			stops := store.Search{Topic: event.Topic{Kind: event.KindStop}, Size: int64(len(all)), Limit: 9, Under: under, UnderKind: revocation.Agent}
			if got := w.pages(stops); len(got) != want {
				t.Errorf("%d stops under %s, want %d", len(got), under, want)
			}
		}
		for range 24 {
			s := store.Search{Size: int64(len(all)), Limit: 500, Under: pick("", "", "a", "c", b.ID, rows[5].ID), UnderKind: revocation.Agent}
			if len(s.Under) > 1 {
				s.UnderKind = revocation.Delegation
			}
			s.Agent, s.Subject, s.Verifier, s.Tool = pick("", "", "", "b"), pick("", "", "ana"), pick("", "", "x"), pick("", "", "x/1")
			s.Verdict, s.Kind = event.Verdict(pick("", "", "allowed", "denied")), event.Kind(pick("", "", "", "decision", "delegation"))
			if random.IntN(2) == 0 {
				s.SinceMS, s.BeforeMS = epoch.Add(100*time.Second).UnixMilli(), epoch.Add(300*time.Second).UnixMilli()
			}
			want := slices.DeleteFunc(slices.Clone(all), func(e store.Entry) bool { return !matches(s, e, rows) })
			following := s
			following.From, following.Limit = new(int64), len(all)
			if got, _, err := w.store.Read(t.Context()).Search(following); err != nil || !slices.Equal(got, want) {
				t.Fatalf("following %+v: got %d, want %d: %v", s, len(got), len(want), err)
			}
			slices.SortStableFunc(want, func(x, y store.Entry) int { return int(x.TimeMS - y.TimeMS) })
			if slices.Reverse(want); !slices.Equal(w.pages(s), want) {
				t.Fatalf("%+v: got %d, want %d", s, len(w.pages(s)), len(want))
			}
		}
	})
}

func (w *world) pages(s store.Search) []store.Entry { return w.pagesOf(w.store.Read(w.t.Context()), s) }

func (w *world) pagesOf(r store.Reader, s store.Search) (all []store.Entry) {
	for {
		page, more, err := r.Search(s)
		w.ok(err)
		if all = append(all, page...); !more {
			return all
		}
		s.BeforeMS, s.BeforePosition = page[len(page)-1].TimeMS, page[len(page)-1].Position
	}
}

func matches(s store.Search, e store.Entry, rows []store.Delegation) bool {
	for _, pair := range [][2]string{
		{s.Agent, e.Agent}, {s.Subject, e.Subject}, {s.Verifier, e.Verifier}, {s.Tool, e.Tool},
		{string(s.Verdict), string(e.Verdict)}, {string(s.Kind), string(e.Kind)},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			return false
		}
	}
	within := func(d store.Delegation) bool {
		return (d.ID == e.Delegation || (e.Delegation == "" && d.Agent == e.Agent)) && strings.Contains(d.Chain, fmt.Sprintf("%q", s.Under))
	}
	return (s.Under == "" || slices.ContainsFunc(rows, within)) && e.TimeMS >= s.SinceMS && (s.BeforeMS == 0 || e.TimeMS < s.BeforeMS)
}

func TestRetention(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		// gone → gone too; old → needed, which has a recent entry; and one that is still live.
		limit, none := epoch.Add(24*time.Hour), store.Delegation{}
		gone, old := w.delegate(none, "gone", epoch), w.delegate(none, "old", epoch)
		goneToo, needed, live := w.delegate(gone, "gone too", epoch), w.delegate(old, "needed", epoch), w.delegate(none, "live", limit.Add(-time.Minute))
		w.record(slices.Repeat([]event.Event{denial(goneToo, epoch)}, 2*runLength)...)
		w.record(denial(needed, epoch), denial(needed, limit))
		before, earlier := w.audit(nil)

		for range 2 {
			w.ok(w.Prune(t.Context(), limit, limit))
		}
		after, _ := w.audit(earlier)
		if removals := after.Size - before.Size; after.Removed != 2*runLength+3 || after.Decisions != 1 || after.Unchained != 0 || removals > 5 {
			t.Errorf("got %+v", after)
		}
		cursors := Cursors{tree: &hashes{reader: w.store.Read(t.Context())}}
		for from, want := range map[int64]int64{0: 2*runLength + 3, before.Size: 0} {
			if got, err := cursors.Removed(from, after.Size); err != nil || got != want {
				t.Errorf("a follower at %d is told of %d removed entries, want %d: %v", from, got, want, err)
			}
		}
		for _, d := range []store.Delegation{gone, goneToo, old, needed, live} {
			if _, err := w.store.Read(t.Context()).Delegation(d.ID); errors.Is(err, store.ErrNotFound) != strings.HasPrefix(d.Agent, "gone") {
				t.Errorf("%s: %v", d.Agent, err)
			}
		}
	})
}

func TestAnExportOvertakenByRetentionStillVerifies(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.record(slices.Repeat([]event.Event{denial(store.Delegation{}, epoch)}, exportPage+10)...)
	var file bytes.Buffer
	w.ok(w.export(writerFunc(func(line []byte) (int, error) {
		if file.Len() == 0 {
			w.ok(w.Prune(t.Context(), epoch.Add(time.Hour), epoch.Add(time.Hour)))
		}
		return file.Write(line)
	})))
	if report, err := audit.Verify(t.Context(), &file, audit.Options{}); err != nil || len(report.Problems) > 0 || report.Removed != 10 {
		t.Errorf("got %+v, %v", report, err)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
