package gateway

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/verify"
)

// loggedReplays says when a shared store begins to fail, and when it recovers.
// An agent hears only "unavailable".
type loggedReplays struct {
	store   verify.ReplayStore
	log     *slog.Logger
	failing atomic.Bool
}

func (r *loggedReplays) Use(ctx context.Context, id [16]byte, issuedAt time.Time) (bool, error) {
	fresh, err := r.store.Use(ctx, id, issuedAt)
	switch {
	case err != nil && ctx.Err() == nil && r.failing.CompareAndSwap(false, true):
		r.log.Error("cannot share used proofs, so every call is refused", "error", err)
	case fresh && r.failing.CompareAndSwap(true, false): // only a fresh proof shows that a write worked
		r.log.Info("used proofs are shared again")
	}
	return fresh, err
}
