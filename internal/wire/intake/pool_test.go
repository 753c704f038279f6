package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// fill takes all that an owner can get at once.
func fill(p *Pool, owner string) (got int) {
	never, cancel := context.WithCancel(context.Background())
	cancel()
	for p.Take(never, owner, 1) == nil {
		got++
	}
	return got
}

func TestGreedyOwnersLeaveSomeForANewcomer(t *testing.T) {
	p := NewPool(64, Patience)
	if got := []int{fill(p, "a"), fill(p, "b"), fill(p, "c")}; !slices.Equal(got, []int{32, 16, 8}) {
		t.Errorf("they got %v", got)
	}
	p.Give("a", 32)
	p.Give("b", 16)
	p.Give("c", 8)
	if p.free != 64 || len(p.held)+len(p.waiting) != 0 {
		t.Errorf("left behind: %+v", p)
	}
}

func TestWhoHoldsLeastGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(8, Patience)
		if err := errors.Join(p.Take(t.Context(), "greedy", 1), p.Take(t.Context(), "leaving", 7)); err != nil {
			t.Fatal(err)
		}
		results, began := make(chan string), time.Now()
		for _, owner := range []string{"greedy", "new"} { // either would fit, but not both
			go func() {
				results <- fmt.Sprint(owner, " ", p.Take(t.Context(), owner, 4) == nil, " ", time.Since(began))
			}()
			synctest.Wait()
		}
		p.Give("leaving", 7)
		if got := []string{<-results, <-results}; !slices.Equal(got, []string{"new true 0s", "greedy false 5s"}) || len(p.waiting) != 0 {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnOwnersQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(4, Patience)
		fill(p, "greedy")
		for range maxWaiting {
			go p.Take(t.Context(), "greedy", 1) //nolint:errcheck // it ends with the test
		}
		synctest.Wait()
		began := time.Now()
		if err := p.Take(t.Context(), "greedy", 1); !errors.Is(err, ErrBusy) || time.Since(began) != 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if err := p.Take(t.Context(), "other", 1); err != nil {
			t.Errorf("another owner: %v", err)
		}
	})
}
