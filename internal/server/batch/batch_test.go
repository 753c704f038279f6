package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestThoseWhoWaitShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begun, outcome := make(chan []int, 10), make(chan error)
		b := New(3, 0, func(items []int) error {
			begun <- items
			return <-outcome
		})
		results := map[int]chan error{}
		do := func(ctx context.Context, key string, item int) {
			result := make(chan error, 1)
			results[item] = result
			go func() { result <- b.Do(ctx, key, item) }()
			synctest.Wait()
		}
		finish := func(err error, want ...int) {
			t.Helper()
			if got := <-begun; !slices.Equal(got, want) {
				t.Fatalf("the batch is %v, want %v", got, want)
			}
			outcome <- err
			for _, item := range want {
				if got := <-results[item]; !errors.Is(got, err) {
					t.Errorf("%d got %v, want %v", item, got, err)
				}
			}
		}
		impatient, hangUp := context.WithCancel(t.Context())
		do(impatient, "a", 1)
		do(impatient, "a", 2)
		for item := 3; item <= 6; item++ {
			do(t.Context(), "a", item)
		}
		do(t.Context(), "b", 7)
		if len(begun) != 2 {
			t.Fatalf("%d batches run under two keys", len(begun))
		}
		hangUp()
		if err := <-results[2]; !errors.Is(err, context.Canceled) {
			t.Errorf("one who left while waiting got %v", err)
		}
		finish(nil, 1)
		finish(nil, 7)
		finish(errors.New("lost"), 3, 4, 5)
		finish(nil, 6)
		if len(b.lanes) != 0 {
			t.Errorf("%d lanes outlast their callers", len(b.lanes))
		}
	})
}

func TestOnlyACrowdWaitsForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, begun := time.Now(), ""
		b := New(3, 5*time.Second, func(items []int) error {
			begun += fmt.Sprint(items, " at ", time.Since(start), "; ")
			time.Sleep(10 * time.Second)
			return nil
		})
		// Each item is the second at which it comes.
		var callers sync.WaitGroup
		for _, item := range []int{0, 1, 2, 11, 24, 26, 36, 37, 38, 56} {
			callers.Go(func() {
				time.Sleep(time.Duration(item) * time.Second)
				if err := b.Do(t.Context(), "", item); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if want := "[0] at 0s; [1 2] at 10s; [11 24] at 25s; [26 36 37] at 37s; [38] at 52s; [56] at 1m2s; "; begun != want {
			t.Errorf("got  %s\nwant %s", begun, want)
		}
	})
}

func TestAPanicStrandsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed, results := make(chan struct{}), make(chan error, 3)
		b := New(3, 0, func([]int) error {
			<-proceed
			panic("a bug")
		})
		for item := range 3 {
			go func() {
				defer func() { _ = recover() }()
				results <- b.Do(t.Context(), "", item)
			}()
			synctest.Wait()
		}
		close(proceed)
		if err := <-results; !errors.Is(err, errPanicked) {
			t.Errorf("the one who only waited got %v", err)
		}
	})
}
