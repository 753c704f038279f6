package authority

import (
	"context"
	"errors"

	"github.com/mandat/mandat/internal/server/store"
)

var errClosed = errors.New("the authority is shutting down")

// batcher does at once the work of all who are waiting, one batch at a time. So
// however many they are, they take one connection and one place in a lock's queue.
type batcher[T any] struct {
	jobs    chan job[T]
	closing <-chan struct{}
}

type job[T any] struct {
	item T
	done chan error
}

// newBatcher runs work until the authority is closed.
func newBatcher[T any](a *Authority, work func(context.Context, []T) error) batcher[T] {
	b := batcher[T]{make(chan job[T]), a.upkeep.Done()}
	a.running.Go(func() {
		for jobs := b.gather(); len(jobs) > 0; jobs = b.gather() {
			items := make([]T, len(jobs))
			for i, j := range jobs {
				items[i] = j.item
			}
			a.YieldToOperators()
			ctx, cancel := context.WithTimeout(a.upkeep, sharedTimeout)
			err := work(ctx, items)
			cancel()
			for _, j := range jobs {
				j.done <- err
			}
		}
	})
	return b
}

// gather waits for a job, and adds those that are waiting too.
func (b batcher[T]) gather() (jobs []job[T]) {
	select {
	case first := <-b.jobs:
		jobs = append(jobs, first)
	case <-b.closing:
		return nil
	}
	for len(jobs) < store.MaxBatch {
		select {
		case next := <-b.jobs:
			jobs = append(jobs, next)
		default:
			return jobs
		}
	}
	return jobs
}

// do returns the error of an item's batch. Once that has begun, it sees it through.
func (b batcher[T]) do(ctx context.Context, item T) error {
	j := job[T]{item, make(chan error, 1)}
	select {
	case b.jobs <- j:
		return <-j.done
	case <-ctx.Done():
		return ctx.Err()
	case <-b.closing:
		return errClosed
	}
}
