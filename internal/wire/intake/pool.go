// Package intake bounds what a server holds for its callers, so that none of
// them can use up its memory or keep the others waiting.
//
// Until a sender is identified and has sent its request, it is in the lobby
// ([Protect]), which costs nobody else a place: when the lobby is full, those
// who have been there longest are cut off. After that, whatever is scarce comes
// from a [Pool], of which no owner gets all. The room for a long [Body] is one.
package intake

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// Patience is how long a request waits for a pool before it is refused.
	Patience = 5 * time.Second
	// maxWaiting lets a lead's whole fan-out ask at the same moment.
	maxWaiting = 10_000
)

// ErrBusy says that a pool had no room for its owner in time.
var ErrBusy = errors.New("the server is overloaded, or this sender has its share of it")

// A Pool shares out places or bytes. An owner gets more only while it holds no
// more than would be left free. So one alone gets about half, and what is freed
// goes first to whoever holds least. It is safe for concurrent use.
type Pool struct {
	size     int64
	patience time.Duration

	mu      sync.Mutex
	free    int64
	held    map[string]int64
	waiting map[string]*list.List // of *claim, oldest first
}

type claim struct {
	amount  int64
	granted chan struct{}
}

// NewPool returns a pool of that size, for which a request waits that long.
func NewPool(size int64, patience time.Duration) *Pool {
	return &Pool{size: size, patience: patience, free: size, held: map[string]int64{}, waiting: map[string]*list.List{}}
}

// Take returns nil once the owner has the amount, which it must then Give back.
// Its only error is [ErrBusy].
func (p *Pool) Take(ctx context.Context, owner string, amount int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.waiting[owner]
	switch {
	case queue == nil && p.fits(owner, amount):
		p.add(owner, amount)
		return nil
	case queue == nil:
		queue = list.New()
		p.waiting[owner] = queue
	case queue.Len() >= maxWaiting:
		return ErrBusy
	}
	c := &claim{amount, make(chan struct{})}
	place := queue.PushBack(c)
	p.mu.Unlock()
	select {
	case <-c.granted:
	case <-ctx.Done():
	case <-time.After(p.patience):
	}
	p.mu.Lock()
	select {
	case <-c.granted:
		return nil
	default:
		p.dequeue(owner, place)
		p.grant() // the claim behind it may be smaller
		return ErrBusy
	}
}

// Give returns all or part of what an owner took.
func (p *Pool) Give(owner string, amount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(owner, -amount)
	p.grant()
}

// wanted reports whether the owner itself, or one that holds no more, is waiting.
func (p *Pool) wanted(owner string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for other := range p.waiting {
		if p.held[other] <= p.held[owner] {
			return true
		}
	}
	return false
}

func (p *Pool) fits(owner string, amount int64) bool { return p.held[owner] <= p.free-amount }

func (p *Pool) add(owner string, amount int64) {
	p.free -= amount
	if p.held[owner] += amount; p.held[owner] == 0 {
		delete(p.held, owner)
	}
}

// grant serves the claims that fit, first of the owner that holds least.
func (p *Pool) grant() {
	for {
		var owner string
		var next *list.Element
		for other, queue := range p.waiting {
			first := queue.Front()
			if p.fits(other, first.Value.(*claim).amount) && (next == nil || p.held[other] < p.held[owner]) {
				owner, next = other, first
			}
		}
		if next == nil {
			return
		}
		c := p.dequeue(owner, next)
		p.add(owner, c.amount)
		close(c.granted)
	}
}

func (p *Pool) dequeue(owner string, place *list.Element) *claim {
	queue := p.waiting[owner]
	if queue.Len() == 1 {
		delete(p.waiting, owner)
	}
	return queue.Remove(place).(*claim)
}
