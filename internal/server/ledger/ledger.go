// Package ledger keeps the record as an append-only Merkle log (RFC 6962).
//
// Transactions only queue events. Any replica may move the queue's head into
// the log, and none leads: each works out the next run of hashes on its own,
// and the database lets one run start at each position.
package ledger

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// runLength bounds how long the log can keep a stop from SQLite's single writer.
const runLength = 128

// Ledger is one replica's handle on the log. It is safe for concurrent use.
type Ledger struct {
	store  *store.Store
	signer *audit.Signer
	added  func(*event.Event)
	turn   *semaphore.Weighted // held while sequencing, to spare a race that one must lose
	filing *semaphore.Weighted // and the same while filing
	packs  atomic.Bool         // no replica is left that cannot read them
}

// New returns a ledger that signs checkpoints with key. It calls added, unless
// that is nil, for each event that this replica puts in the log.
func New(s *store.Store, key ed25519.PrivateKey, added func(*event.Event)) (*Ledger, error) {
	signer, err := audit.NewSigner(key)
	return &Ledger{store: s, signer: signer, added: added, turn: semaphore.NewWeighted(1), filing: semaphore.NewWeighted(1)}, err
}

// CatchUp returns once every event that was committed before the call is in the log.
func (l *Ledger) CatchUp(ctx context.Context) error {
	r := l.store.Read(ctx)
	first, goal, err := r.QueueBounds()
	for err == nil && first != 0 && first <= goal {
		if err = l.sequence(ctx); err == nil {
			first, _, err = r.QueueBounds()
		}
	}
	return err
}

// Size catches up, and returns the number of entries.
func (l *Ledger) Size(ctx context.Context) (int64, error) {
	if err := l.CatchUp(ctx); err != nil {
		return 0, err
	}
	return l.store.Read(ctx).LogSize()
}

// sequence adds one run, unless another replica is first. All but the writing
// happens outside the transaction.
func (l *Ledger) sequence(ctx context.Context) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	// The size is read first. If it still holds at the commit, then nobody has
	// taken any of these events from the queue.
	r := l.store.Read(ctx)
	size, err := r.LogSize()
	if err != nil {
		return err
	}
	queued, err := r.Queue(runLength)
	if err != nil || len(queued) == 0 {
		return err
	}
	tree := &hashes{reader: r, growing: &store.Run{Position: size, Size: size}}
	events, entries := make([]event.Event, len(queued)), make([]store.Entry, len(queued))
	for i, q := range queued {
		body := []byte(q.Body)
		if err := json.Unmarshal(body, &events[i]); err != nil {
			return fmt.Errorf("queued event %d is damaged: %w", q.Seq, err)
		}
		topic := events[i].Topic()
		entries[i] = store.Entry{Position: size + int64(i), TimeMS: topic.Time.UnixMilli(), Topic: topic, Body: q.Body}
		if d := events[i].Decision; d != nil && !d.Overrules {
			entries[i].Micros = d.Micros
		}
		if err := tree.add(audit.LeafHash(body)); err != nil {
			return err
		}
	}
	won, err := l.commit(ctx, *tree.growing, entries, queued)
	if won && l.added != nil {
		for i := range events {
			l.added(&events[i])
		}
	}
	return err
}

func (l *Ledger) commit(ctx context.Context, run store.Run, entries []store.Entry, queued []store.Queued) (won bool, err error) {
	packs, loose := []store.Pack(nil), entries
	if l.packs.Load() {
		packs, loose = store.Packs(entries, leastPacked)
	}
	err = l.store.Background(ctx, func(tx *store.Tx) (err error) {
		if won, err = tx.Extend(run, loose, packs); err != nil || !won {
			return err
		}
		// Not only a denial that says so overrules: a verifier that never heard
		// the authority's verdict denies without knowing of it.
		for _, e := range entries {
			if e.Verdict == event.Denied {
				if err := tx.Overrule(e); err != nil {
					return err
				}
			}
		}
		return tx.Dequeue(queued)
	})
	return won && err == nil, err
}
