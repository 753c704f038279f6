package store

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
)

type opener func(context.Context) (*Store, error)

// TestBackends holds both databases to the contract of transactions. The
// queries run on both in package authority's suite.
func TestBackends(t *testing.T) {
	cases := map[string]func(*testing.T, opener){
		"a failed transaction is undone alone":   testFailureIsUndone,
		"an id is used once":                     testSingleUse,
		"a delegation reads back whole":          testRowsReadBackWhole,
		"Exclusive waits for Shared":             testExclusiveWaits,
		"a flood of Shared does not starve it":   testNoStarvation,
		"a newer schema is refused":              testNewerSchema,
		"instances are limited and keep a lease": testInstances,
		"live stops are paged across dead ones":  testStopPages,
		"roots that end together are paged":      testRootPages,
		"what is committed outlives the process": testReopen,
		"claims are kept while a vote can count": testVotersClaims,
		"a restore brings no code back":          testRestoredCode,
	}
	t.Run("sqlite", func(t *testing.T) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "a ?#%20 é.db")
				test(t, func(ctx context.Context) (*Store, error) { return OpenSQLite(ctx, path) })
			})
		}
	})
	t.Run("postgres", func(t *testing.T) {
		cases["replicas can start together"] = testStartTogether
		cases["a caller that hangs up costs no connection"] = testHangUp
		cases["a standby is refused"] = testStandby
		cases["commits are durable whatever the database says"] = testDurableCommits
		cases["waiting stops leave room for leases"] = testControlIsNotCrowdedOut
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				url := testenv.Database(t)
				test(t, func(ctx context.Context) (*Store, error) { return OpenPostgres(ctx, url) })
			})
		}
	})
}

func (open opener) must(t *testing.T) *Store {
	t.Helper()
	s, err := open(t.Context())
	noError(t, err)
	t.Cleanup(func() { noError(t, s.Close()) })
	return s
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func useID(t *testing.T, s *Store, id byte, then error) (fresh bool) {
	err := s.Shared(t.Context(), func(tx *Tx) (err error) {
		fresh, err = tx.Use([16]byte{id}, time.Unix(100, 0))
		return errors.Join(err, then)
	})
	if !errors.Is(err, then) {
		t.Errorf("the transaction returned %v, want %v", err, then)
	}
	return fresh
}

func testFailureIsUndone(t *testing.T, open opener) {
	s := open.must(t)
	var all sync.WaitGroup
	for id := range byte(40) {
		all.Go(func() { useID(t, s, id, []error{nil, errors.New("refused")}[id%2]) })
	}
	all.Wait()
	for id := range byte(40) {
		if undone := useID(t, s, id, nil); undone != (id%2 == 1) {
			t.Errorf("transaction %d: undone is %v", id, undone)
		}
	}
}

func testSingleUse(t *testing.T, open opener) {
	s := open.must(t)
	var all sync.WaitGroup
	var firsts atomic.Int32
	for range 20 {
		all.Go(func() {
			if useID(t, s, 1, nil) {
				firsts.Add(1)
			}
		})
	}
	all.Wait()
	if firsts.Load() != 1 {
		t.Errorf("%d first uses", firsts.Load())
	}
	for _, before := range []int64{100, 101} {
		noError(t, s.Control(t.Context(), func(tx *Tx) error { return tx.ForgetUsed(time.Unix(before, 0)) }))
		if forgotten := useID(t, s, 1, nil); forgotten != (before > 100) {
			t.Errorf("an id kept until 100: forgotten at %d is %v", before, forgotten)
		}
	}
}

// holdShared keeps a Shared transaction open until release is called.
func holdShared(t *testing.T, s *Store) (release func()) {
	inside, leave, left := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		left <- s.Shared(t.Context(), func(*Tx) error { close(inside); <-leave; return nil })
	}()
	<-inside
	return func() { close(leave); noError(t, <-left) }
}

func testExclusiveWaits(t *testing.T, open opener) {
	s, other := open.must(t), open.must(t)
	release := holdShared(t, s)
	var ran atomic.Bool
	done := make(chan error)
	go func() { done <- other.Exclusive(t.Context(), func(*Tx) error { ran.Store(true); return nil }) }()
	time.Sleep(100 * time.Millisecond)
	if ran.Load() {
		t.Error("Exclusive ran inside another process's Shared")
	}
	release()
	noError(t, <-done)
}

func testNoStarvation(t *testing.T, open opener) {
	s := open.must(t)
	var flood sync.WaitGroup
	var over atomic.Bool
	var served atomic.Int32
	for range 32 {
		flood.Go(func() {
			for !over.Load() {
				_ = s.Shared(t.Context(), func(*Tx) error { served.Add(1); time.Sleep(time.Millisecond); return nil })
			}
		})
	}
	defer flood.Wait()
	defer over.Store(true)
	testenv.Eventually(t, "the flood", func() bool { return served.Load() > 64 })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	noError(t, s.Exclusive(ctx, func(*Tx) error { return nil }))
}

func testControlIsNotCrowdedOut(t *testing.T, open opener) {
	s := open.must(t)
	var stops sync.WaitGroup
	defer stops.Wait()
	defer holdShared(t, s)()
	for range 4 * controlConnections {
		stops.Go(func() { _ = s.Exclusive(t.Context(), func(*Tx) error { return nil }) })
	}
	time.Sleep(100 * time.Millisecond)
	// Postgres ends the held transaction after idleLimit.
	ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
	defer cancel()
	noError(t, s.Control(ctx, func(*Tx) error { return nil }))
}

func testNewerSchema(t *testing.T, open opener) {
	noError(t, open.must(t).Control(t.Context(), func(tx *Tx) error {
		return tx.do(`INSERT INTO schema_versions (version_id, is_applied) VALUES (9999, TRUE)`)
	}))
	if _, err := open(t.Context()); err == nil || !strings.Contains(err.Error(), "upgrade mandat") {
		t.Errorf("got %v", err)
	}
}

func testInstances(t *testing.T, open opener) {
	s := open.must(t)
	put := func(id, beat string, leaseMS int64) (stored bool) {
		noError(t, s.Control(t.Context(), func(tx *Tx) (err error) {
			stored, err = tx.PutInstance(Instance{Verifier: "v", ID: id, Beat: beat, LeaseMS: leaseMS}, 1)
			return err
		}))
		return stored
	}
	if !put("a", "old", 9000) || put("b", "", 1) || !put("a", "new", 1000) {
		t.Error("a limit of one must admit the first instance twice, and no other")
	}
	noError(t, s.Control(t.Context(), func(tx *Tx) error { return tx.RemoveSilent(Instance{Verifier: "v", ID: "a", Beat: "old"}) }))
	if rows, err := s.Read(t.Context()).Instances(); err != nil || len(rows) != 1 || rows[0].LeaseMS != 9000 {
		t.Errorf("an instance that synced again must stay, with its longest lease: %+v, %v", rows, err)
	}
}

func testReopen(t *testing.T, open opener) {
	first, err := open(t.Context())
	noError(t, err)
	useID(t, first, 1, nil)
	noError(t, first.Close())
	if useID(t, open.must(t), 1, nil) {
		t.Error("the id was forgotten")
	}
}

func testStartTogether(t *testing.T, open opener) {
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			s, err := open(t.Context())
			if err == nil {
				err = s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestPostgresURLStaysOutOfErrors(t *testing.T) {
	_, err := OpenPostgres(t.Context(), "postgres://user:hunter2@127.0.0.1:port/db")
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
