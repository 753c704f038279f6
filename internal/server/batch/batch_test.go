package batch

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestThoseWhoWaitShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begun, outcome := make(chan []int, 10), make(chan error)
		b := New(3, func(items []int) error {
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

func TestAPanicStrandsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed, results := make(chan struct{}), make(chan error, 3)
		b := New(3, func([]int) error {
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
