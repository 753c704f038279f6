// Package batch does at once the work of all who wait under one key. However many
// they are, they take one connection, one place in a lock's queue and one commit.
package batch

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errPanicked = errors.New("the work of a batch panicked")

// A Batcher runs one batch at a time for each key.
// It has no goroutine: one of a batch's callers does the work. It is safe for concurrent use.
type Batcher[T any] struct {
	size     int
	patience time.Duration
	work     func([]T) error

	mu    sync.Mutex
	lanes map[string]*lane[T]
}

// lane lasts while its key has callers.
type lane[T any] struct {
	callers int
	turn    chan struct{} // full while a batch runs
	jobs    chan job[T]
	wait    time.Duration // for the next batch to fill; it belongs to whoever has the turn
}

type job[T any] struct {
	item T
	done chan error
}

// New returns a Batcher that gives work up to size items, in the order of their arrival.
// After a batch of several, the next may fill for as long as that took, up to patience.
func New[T any](size int, patience time.Duration, work func([]T) error) *Batcher[T] {
	return &Batcher[T]{size: size, patience: patience, work: work, lanes: map[string]*lane[T]{}}
}

// Do returns the error of an item's batch. Once that has begun, it sees it through.
func (b *Batcher[T]) Do(ctx context.Context, key string, item T) error {
	l, j := b.enter(key), job[T]{item, make(chan error, 1)}
	defer b.leave(key, l)
	select {
	case l.jobs <- j:
	case l.turn <- struct{}{}:
		b.run(l, b.gather(l, j))
	case <-ctx.Done():
		return ctx.Err()
	}
	return <-j.done
}

// gather adds the jobs that are waiting to the first.
func (b *Batcher[T]) gather(l *lane[T], first job[T]) []job[T] {
	jobs := []job[T]{first}
	var filled <-chan time.Time
	if l.wait > 0 {
		filled = time.After(l.wait)
	}
	for len(jobs) < b.size {
		select {
		case next := <-l.jobs:
			jobs = append(jobs, next)
			continue
		default:
		}
		if filled == nil {
			break
		}
		select {
		case next := <-l.jobs:
			jobs = append(jobs, next)
		case <-filled:
			filled = nil
		}
	}
	return jobs
}

func (b *Batcher[T]) run(l *lane[T], jobs []job[T]) {
	err := errPanicked
	defer func() {
		<-l.turn
		for _, j := range jobs {
			j.done <- err
		}
	}()
	items := make([]T, len(jobs))
	for i, j := range jobs {
		items[i] = j.item
	}
	began := time.Now()
	err = b.work(items)
	if l.wait = 0; len(jobs) > 1 {
		l.wait = min(time.Since(began), b.patience)
	}
}

func (b *Batcher[T]) enter(key string) *lane[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[key]
	if l == nil {
		l = &lane[T]{turn: make(chan struct{}, 1), jobs: make(chan job[T])}
		b.lanes[key] = l
	}
	l.callers++
	return l
}

func (b *Batcher[T]) leave(key string, l *lane[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.callers--; l.callers == 0 {
		delete(b.lanes, key)
	}
}
