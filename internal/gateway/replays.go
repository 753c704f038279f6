package gateway

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/verify"
)

// sharedReplays says when a shared store begins to fail, and when it recovers.
// An agent hears only "unavailable".
type sharedReplays struct {
	store   verify.ReplayStore
	log     *slog.Logger
	failing atomic.Bool
}

func (r *sharedReplays) Use(ctx context.Context, id [16]byte, issuedAt time.Time) (bool, error) {
	fresh, err := r.store.Use(ctx, id, issuedAt)
	switch {
	case err != nil && ctx.Err() == nil && r.failing.CompareAndSwap(false, true):
		r.log.Error("cannot share used proofs, so every call is refused", "error", err)
	case fresh && r.failing.CompareAndSwap(true, false): // only a fresh proof shows that a write worked
		r.log.Info("used proofs are shared again")
	}
	return fresh, err
}

// probe tries the store as a call would. A gateway that is not ready gets no calls to find out by.
func (r *sharedReplays) probe(ctx context.Context) {
	var id [16]byte
	_, _ = rand.Read(id[:])           // it cannot fail
	_, _ = r.Use(ctx, id, time.Now()) // Use notes the outcome
}
