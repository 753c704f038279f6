package stop

import (
	"context"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/mandat/mandat/revocation"
)

const chainEnds = 1000

// testChain is of generation 2, and held by "agent" as of epoch 5.
func testChain() *Chain {
	c := NewChain(2, chainEnds)
	c.Mark(revocation.All, "", 5)
	c.Mark(revocation.Agent, "agent", 5)
	c.Mark(revocation.SigningKey, "kid", 0)
	return c
}

func stopOf(number uint64, kind revocation.Kind, target string) []revocation.Entry {
	return []revocation.Entry{{Number: number, Kind: kind, Target: target, Until: chainEnds}}
}

func TestWhatStopsAChain(t *testing.T) {
	start := time.Unix(100, 0)
	apply := func(u Update) func(*Replica, *time.Time) { return func(r *Replica, _ *time.Time) { r.Apply(u) } }
	entry := func(number uint64, kind revocation.Kind, target string) func(*Replica, *time.Time) {
		return apply(Update{Generation: 2, Entries: stopOf(number, kind, target)})
	}
	streamed := func(generation uint64) func(*Replica, *time.Time) {
		return func(r *Replica, _ *time.Time) { r.Add(generation, stopOf(6, revocation.All, "")[0]) }
	}
	after := func(d time.Duration, u Update) func(*Replica, *time.Time) {
		return func(r *Replica, now *time.Time) { *now = start.Add(d); r.Apply(u) }
	}
	for name, c := range map[string]struct {
		then func(*Replica, *time.Time)
		want error
	}{
		"a later entry":                  {entry(6, revocation.Agent, "agent"), ErrRevoked},
		"an entry from before":           {entry(5, revocation.Agent, "agent"), nil},
		"another agent's":                {entry(6, revocation.Agent, "other"), nil},
		"another kind's":                 {entry(6, revocation.Subject, "agent"), nil},
		"a key's, whatever the epoch":    {entry(1, revocation.SigningKey, "kid"), ErrKeyRevoked},
		"an unknown kind":                {entry(6, "future", "x"), ErrRevoked},
		"the stream":                     {streamed(2), ErrRevoked},
		"an old generation's stream":     {streamed(1), nil},
		"a new generation":               {apply(Update{Generation: 3, Asked: start, Lease: time.Hour}), ErrRevoked},
		"compaction, whatever the clock": {apply(Update{Generation: 2, Compacted: chainEnds}), ErrEnded},
		"most of the lease":              {after(9*time.Second, Update{}), nil},
		"the whole lease":                {after(10*time.Second, Update{}), ErrStale},
		"a late answer":                  {after(12*time.Second, Update{Generation: 2, Asked: start.Add(time.Second), Lease: 10 * time.Second}), ErrStale},
		"a page short of the head":       {after(12*time.Second, Update{Generation: 2, Asked: start.Add(12 * time.Second)}), ErrStale},
		"an old generation's lease":      {after(12*time.Second, Update{Generation: 1, Asked: start, Lease: time.Hour}), ErrStale},
		"Close":                          {func(r *Replica, _ *time.Time) { r.Close() }, ErrStale},
	} {
		t.Run(name, func(t *testing.T) {
			now, chain := start, testChain()
			r := New(func() time.Time { return now })
			if err := r.Check(chain); !errors.Is(err, ErrStale) {
				t.Fatalf("without a lease: %v", err)
			}
			r.Apply(Update{Generation: 2, Asked: start, Lease: 10 * time.Second})
			call := r.Watch(t.Context(), chain, time.Unix(chainEnds, 0))
			if err := errors.Join(r.Check(chain), call.Err()); err != nil {
				t.Fatal(err)
			}
			c.then(r, &now)
			r.CancelStopped()
			if got, cause := r.Check(chain), context.Cause(call); !errors.Is(got, c.want) || !errors.Is(cause, c.want) {
				t.Errorf("a new call gets %v and a running one %v, want %v", got, cause, c.want)
			}
			if late := context.Cause(r.Watch(t.Context(), chain, time.Unix(chainEnds, 0))); !errors.Is(late, c.want) {
				t.Errorf("a call that is watched only now gets %v, want %v", late, c.want)
			}
		})
	}
}

func TestSweepKeepsWhatStillMatters(t *testing.T) {
	s := NewSet(2)
	s.Add(stopOf(6, revocation.Agent, "agent")...)
	s.Add(revocation.Entry{Number: 1, Kind: revocation.Agent, Target: "agent", Until: 10}) // late, and older
	for _, c := range []struct {
		upTo int64
		held int
		want error
	}{{chainEnds - 1, 1, ErrRevoked}, {chainEnds, 0, ErrEnded}, {0, 0, ErrEnded}} {
		s.Compact(c.upTo)
		if s.Sweep(); s.Len() != c.held || !errors.Is(s.Check(testChain()), c.want) {
			t.Errorf("compacted to %d: %d stops, and %v", c.upTo, s.Len(), s.Check(testChain()))
		}
	}
}

// apart returns start as two clocks that have run differently would show it.
// Package time offers no way to move one of its readings alone.
func apart(t *testing.T, start time.Time, wall, monotonic time.Duration) time.Time {
	now := start.Add(wall)
	(*[2]time.Duration)(unsafe.Pointer(&now))[1] += monotonic - wall
	if now.Sub(start) != monotonic || now.Round(0).Sub(start) != wall {
		t.Skip("time.Time has another layout")
	}
	return now
}

func TestEitherClockEndsALease(t *testing.T) {
	start := time.Now()
	for name, c := range map[string]struct {
		wall, monotonic time.Duration
		current         bool
	}{
		"a short sleep":       {9 * time.Second, time.Second, true},
		"a long sleep":        {time.Hour, time.Second, false},
		"a clock is set back": {-time.Hour, 10 * time.Second, false},
	} {
		now := apart(t, start, c.wall, c.monotonic)
		r := New(func() time.Time { return now })
		if r.Apply(Update{Asked: start, Lease: 10 * time.Second}); r.Status().Current != c.current {
			t.Errorf("%s: %+v", name, r.Status())
		}
	}
}

func TestAWatchThatBeginsAfterItsEntryIsForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		entries []revocation.Entry
		every   int64
		want    error
	}{
		"a live chain":                      {nil, 60, nil},
		"a stopped chain":                   {stopOf(6, revocation.Agent, "agent"), 60, ErrRevoked},
		"a replica that may have missed it": {nil, 600, ErrStale},
	} {
		now, chain := time.Unix(chainEnds-300, 0), testChain()
		r := New(func() time.Time { return now })
		sync := func(entries []revocation.Entry) {
			r.Apply(Update{Generation: 2, Entries: entries, Compacted: now.Unix(), Asked: now, Lease: time.Hour})
		}
		if sync(nil); r.Check(chain) != nil {
			t.Fatal("the chain is not admitted")
		}
		for sync(c.entries); now.Unix() < chainEnds+600; sync(nil) {
			now = now.Add(time.Duration(c.every) * time.Second)
		}
		if got := context.Cause(r.Watch(t.Context(), chain, now.Add(time.Hour))); !errors.Is(got, c.want) || r.Status().Stops != 0 {
			t.Errorf("%s: got %v, with %d stops held", name, got, r.Status().Stops)
		}
	}
}
