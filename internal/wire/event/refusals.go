package event

import (
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// recordedRefusals is how many refusals of one dead token get an entry in a tallyTime.
	recordedRefusals = 10
	tallyTime        = 24 * time.Hour
	// After staleAfter a lead's expired tokens count as one, so that it gains
	// nothing by having kept more of them than maxTallies.
	staleAfter = time.Hour
	maxTallies = 1 << 15
)

// Refusals keeps the holder of an expired or stopped token from filling the
// record, which no stop could otherwise end. It is safe for concurrent use.
type Refusals struct {
	log *slog.Logger

	mu         sync.Mutex
	tallies    *simplelru.LRU[string, tally]
	unrecorded uint64
}

type tally struct {
	since time.Time
	count uint64
}

// NewRefusals returns an empty count, which reports to log.
func NewRefusals(log *slog.Logger) *Refusals {
	tallies, _ := simplelru.NewLRU[string, tally](maxTallies, nil) // it fails only for a size below one
	return &Refusals{log: log, tallies: tallies}
}

// Repeats counts a refusal, and reports whether it needs no entry. That is never
// so for nil, nor for any reason but a stop or an expiry.
func (r *Refusals) Repeats(t *token.Token, refusal *api.Refusal, now time.Time) bool {
	if refusal == nil || (refusal.Reason != api.ReasonRevoked && refusal.Reason != api.ReasonExpired) {
		return false
	}
	key := t.Hash
	if now.Sub(t.Expires) > staleAfter {
		key = t.Lead()
	}
	left := r.count(key, now)
	if left > 0 && left&(left-1) == 0 { // ever more seldom, or the log would fill instead
		r.log.Warn("an expired or stopped token is refused again and again; its further refusals are only counted",
			"lead", t.Lead(), "delegation", t.ID(), "reason", refusal.Reason, "unrecorded", left)
	}
	return left > 0
}

// count returns how many of a key's refusals are left out so far.
func (r *Refusals) count(key string, now time.Time) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, known := r.tallies.Get(key)
	if !known || now.Sub(seen.since) > tallyTime {
		seen = tally{since: now}
	}
	seen.count++
	r.tallies.Add(key, seen)
	if seen.count <= recordedRefusals {
		return 0
	}
	r.unrecorded++
	return seen.count - recordedRefusals
}

// Unrecorded returns how many refusals were repeats.
func (r *Refusals) Unrecorded() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unrecorded
}
