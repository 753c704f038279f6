package ledger

import (
	"crypto/ed25519"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

var entries = flag.Int("entries", 100_000, "the size of the log in benchmarks")

// sample is a log in which sub-agents come and go under ten roots, and each
// makes 99 calls. Every tenth call is denied, and every tenth has a real proof.
type sample struct {
	*world
	roots, agents []store.Delegation
	decisions     []string
}

func newSample(b *testing.B, size int, packed bool) *sample {
	s, key, random := &sample{world: onSQLite(b)}, did.NewKey(), rand.New(rand.NewPCG(1, 2))
	proof, err := dpop.NewProver(key).Prove(dpop.Request{Method: "GET", URL: "https://files.example/mcp"}, epoch)
	s.ok(err)
	s.packs.Store(packed)
	for range 10 {
		s.roots = append(s.roots, s.delegate(store.Delegation{}, "lead", epoch))
	}
	for i := range size / 100 {
		at := epoch.Add(time.Duration(i) * 10 * time.Millisecond)
		agent := s.delegate(s.roots[i%10], fmt.Sprint("agent-", i), at)
		calls := make([]event.Event, 99)
		for j := range calls {
			calls[j] = denial(agent, at)
			d := calls[j].Decision
			d.Micros = 50
			d.Tool, d.Subject, d.ArgsHash = fmt.Sprint("files/tool-", random.IntN(10)), fmt.Sprint("user-", i%10), event.HashArgs(d.ID, []byte("{}"))
			if j == 1 {
				d.Tool = "files/rare"
			}
			if j%10 != 0 {
				d.Verdict, d.Reason = event.Allowed, ""
			} else {
				d.Agent, d.Proof = key.DID().String(), proof
			}
		}
		s.record(calls...)
		s.ok(s.CatchUp(b.Context()))
		s.agents, s.decisions = append(s.agents, agent), append(s.decisions, calls[0].Decision.ID)
	}
	return s
}

func (s *sample) search(change func(*store.Search)) {
	search := store.Search{Size: 1 << 40, Limit: 50, UnderKind: revocation.Delegation}
	change(&search)
	if found, _, err := s.store.Read(s.t.Context()).Search(search); err != nil || len(found) != 50 {
		s.t.Fatalf("%d entries for %+v: %v", len(found), search, err)
	}
}

func anyOf[T any](all []T) T { return all[rand.N(len(all))] }

// BenchmarkScale times each read in turns on two logs, one ten times the size
// of the other, and then exports and verifies the larger.
func BenchmarkScale(b *testing.B) {
	small, large := newSample(b, *entries/10, true), newSample(b, *entries, true)
	for name, read := range map[string]func(*sample){
		"receipt": func(s *sample) {
			found, err := s.store.Read(b.Context()).EntriesOf(anyOf(s.decisions), 1)
			s.ok(err)
			_, err = s.Receipt(b.Context(), found[0])
			s.ok(err)
		},
		"agent":        func(s *sample) { s.search(func(q *store.Search) { q.Agent = anyOf(s.agents).Agent }) },
		"subject":      func(s *sample) { s.search(func(q *store.Search) { q.Subject = "user-3" }) },
		"tool+verdict": func(s *sample) { s.search(func(q *store.Search) { q.Tool, q.Verdict = "files/tool-7", event.Denied }) },
		"many packs":   func(s *sample) { s.search(func(q *store.Search) { q.Tool = "files/rare" }) },
		"timings": func(s *sample) {
			_, err := s.store.Read(b.Context()).Timings("files", 0, 2000)
			s.ok(err)
		},
		"time":       func(s *sample) { s.search(func(q *store.Search) { q.BeforeMS = epoch.UnixMilli() + 500 }) },
		"under=leaf": func(s *sample) { s.search(func(q *store.Search) { q.Under = anyOf(s.agents).ID }) },
		"under=root": func(s *sample) { s.search(func(q *store.Search) { q.Under = anyOf(s.roots).ID }) },
	} {
		b.Run(name, func(b *testing.B) {
			var taken [2]time.Duration
			for b.Loop() {
				for i, s := range []*sample{small, large} {
					began := time.Now()
					read(s)
					taken[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(taken[1].Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(taken[1])/float64(taken[0]), "large/small")
		})
	}
	b.Run("export+verify", func(b *testing.B) {
		for b.Loop() {
			file, out := io.Pipe()
			go func() { out.CloseWithError(large.export(out)) }()
			if report, err := audit.Verify(b.Context(), file, audit.Options{}); err != nil || report.Size < int64(*entries) {
				b.Fatal(report, err)
			}
		}
		var usage syscall.Rusage
		large.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		b.ReportMetric(float64(usage.Maxrss)/1000, "peak-MB")
	})
}

// BenchmarkSequence reports the processor time to put one delegation in the
// log, in units of one ed25519.Verify.
func BenchmarkSequence(b *testing.B) {
	w, key := onSQLite(b), did.NewKey()
	proof, err := dpop.NewProver(key).Prove(dpop.Request{Method: "POST", URL: "https://a.example/token"}, epoch)
	w.ok(err)
	message := make([]byte, 256)
	signature := ed25519.Sign(key.PrivateKey(), message)
	var sequencing, verifying time.Duration
	for b.Loop() {
		run := make([]event.Event, runLength)
		for i := range run {
			d := api.Delegation{ID: api.DelegationID.New(time.Now()), Agent: did.NewKey().DID().String(), Subject: "user", Grant: []byte("{}")}
			run[i] = event.Event{Time: time.Now(), Proof: proof, Delegation: &event.Delegation{Delegation: d, Consent: proof + proof}}
		}
		w.record(run...)
		sequencing += processorTime(func() { w.ok(w.CatchUp(b.Context())) })
		verifying += processorTime(func() {
			for range runLength {
				ed25519.Verify(key.DID().PublicKey(), message, signature)
			}
		})
	}
	b.ReportMetric(float64(sequencing.Nanoseconds())/float64(b.N*runLength), "ns/op")
	b.ReportMetric(float64(sequencing)/float64(verifying), "verifies/op")
}

// BenchmarkPack reports the processor time to pack one entry that an older release stored.
func BenchmarkPack(b *testing.B) {
	perEntry(b, false, func(s *sample) {
		for behind := true; behind; {
			var err error
			_, behind, err = s.pack(b.Context())
			s.ok(err)
		}
	})
}

// BenchmarkPrune reports the processor time for retention to remove one entry.
func BenchmarkPrune(b *testing.B) {
	limit := epoch.Add(24 * time.Hour)
	for name, packed := range map[string]bool{"loose": false, "packed": true} {
		b.Run(name, func(b *testing.B) { perEntry(b, packed, func(s *sample) { s.ok(s.Prune(b.Context(), limit, limit)) }) })
	}
}

func perEntry(b *testing.B, packed bool, work func(*sample)) {
	var taken time.Duration
	for b.Loop() {
		s := newSample(b, *entries, packed)
		taken += processorTime(func() { work(s) })
	}
	b.ReportMetric(float64(taken.Nanoseconds())/float64(b.N**entries), "ns/op")
}

func processorTime(work func()) time.Duration {
	var before, after syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	work()
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &after)
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}
