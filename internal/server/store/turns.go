package store

import (
	"context"
	"hash/maphash"
)

// turns are locks by name. Names that share a slot only wait for each other.
type turns struct {
	seed  maphash.Seed
	slots []chan struct{}
}

func newTurns() turns {
	t := turns{maphash.MakeSeed(), make([]chan struct{}, 1024)}
	for i := range t.slots {
		t.slots[i] = make(chan struct{}, 1)
	}
	return t
}

// AccountTurn waits until no other transaction of this process is after an
// account. Call it before the transaction begins, and end the turn after.
//
// Queued in Postgres instead, the calls under one budget would take every
// connection and hold up stops, and each of a frozen replica's would keep the
// account for its own idleLimit. SQLite has one writer, and needs no turns.
func (s *Store) AccountTurn(ctx context.Context, account string) (end func(), err error) {
	p, remote := s.backend.(*postgres)
	if !remote || account == "" {
		return func() {}, nil
	}
	t := p.accountTurns
	slot := t.slots[maphash.String(t.seed, account)%uint64(len(t.slots))]
	select {
	case slot <- struct{}{}:
		return func() { <-slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
