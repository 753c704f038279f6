package store

import (
	"slices"
	"strconv"
	"testing"

	"github.com/mandat/mandat/revocation"
)

func testStopPages(t *testing.T, open opener) {
	const head, now = 30, 100
	s, live := open.must(t), []uint64{1, 2, 3, 4, 9, 20, 21, 22, 23, 30}
	noError(t, s.Exclusive(t.Context(), func(tx *Tx) (err error) {
		for n := uint64(1); err == nil && n <= head; n++ {
			entry := revocation.Entry{Number: n, Until: now}
			if slices.Contains(live, n) {
				entry.Until = 2*now - int64(n)
			}
			err = tx.AddStops(Stop{Entry: entry})
		}
		return err
	}))
	for after := range uint64(head) {
		for _, through := range []uint64{after + 1, 21, head} {
			want := slices.DeleteFunc(slices.Clone(live), func(n uint64) bool { return n <= after || n > through })
			stops, err := s.Read(t.Context()).Stops(after, through, now, 3)
			noError(t, err)
			if !slices.EqualFunc(stops, want[:min(len(want), 3)], func(s Stop, n uint64) bool { return s.Number == n }) {
				t.Errorf("(%d, %d]: got %v, want the start of %v", after, through, stops, want)
			}
		}
	}
}

func testRootPages(t *testing.T, open opener) {
	s := open.must(t)
	noError(t, s.Shared(t.Context(), func(tx *Tx) (err error) {
		for i, ends := range []int64{30, 20, 5, 20, 20, 15, 20} {
			if id := strconv.Itoa(i); err == nil {
				err = tx.AddDelegation(Delegation{ID: id, Path: id, Lead: "lead", Name: "n", CreatedMS: int64(i) * 1000, Ends: ends, RefreshHash: []byte{}})
			}
		}
		return err
	}))
	r, ids := s.Read(t.Context()), ""
	for last, more := (Delegation{Ends: 10}), true; more; {
		page, err := r.Roots("lead", last.Ends, last.ID, 2)
		noError(t, err)
		for _, last = range page {
			ids += last.ID
		}
		more = len(page) > 0
	}
	if ids != "513460" {
		t.Errorf("the roots came as %s", ids)
	}
	if newest, err := r.LastNamed("n"); err != nil || newest.ID != "6" {
		t.Errorf("the newest is %q: %v", newest.ID, err)
	}
}
