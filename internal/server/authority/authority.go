// Package authority decides: who is enrolled, what is delegated, and what is
// stopped. A refusal is an *api.Error; any other error is
// the authority's own trouble, and denies too.
package authority

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/ledger"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// Config sets up an Authority. Stream, HasPolicy and what follows it may be left out.
type Config struct {
	Issuer string
	Store  *store.Store
	Vault  *keys.Vault
	Stream revocation.Stream
	Lease  time.Duration
	Limits Limits
	Log    *slog.Logger
	Now    func() time.Time
	// HasPolicy reports whether policy covers the lead of that name.
	HasPolicy func(lead string) bool
	// Bearers lets a sign-in give a bearer token, and verifiers that accept them admit it.
	Bearers bool
	// Providers are those that the authority trusts.
	Providers *provider.Set
	// Retention is how long entries are kept: for good if zero.
	Retention time.Duration
	// Sequenced hears of each event that this replica adds to the log.
	Sequenced func(*event.Event)
}

// Authority is one replica. It is safe for concurrent use.
type Authority struct {
	Config
	Tokens Tokens
	Ledger *ledger.Ledger

	terms  provider.Terms // of Providers
	digest string         // of terms

	cache    cache
	quotas   sync.Map // a lead's DID to its *quota
	stamping *semaphore.Weighted
	bells    bells
	tally    tally
	prober   prober
	signings *Crowd[signing]

	// Closes come in thousands. These keep them from crowding out anything else.
	operators       precedence
	closeTurns      *semaphore.Weighted
	closeTogether   func(context.Context, *closing) error
	confirmTogether func(context.Context, *landing) error
	ownStops        sync.Map // a person's subject to a *rate.Limiter

	upkeep   context.Context
	draining context.Context
	drain    context.CancelFunc
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// New loads the records, or begins them in an empty store, and starts the upkeep.
func New(ctx context.Context, config Config) (*Authority, error) {
	a := &Authority{Config: config, stamping: semaphore.NewWeighted(1), closeTurns: semaphore.NewWeighted(closeLookups)}
	a.operators.pauses = rate.NewLimiter(pausesASecond, pausesAtOnce)
	a.tally.changed, a.tally.followed = make(chan struct{}, 1), map[uint64]int{}
	a.Tokens = Tokens{token.NewOpener(a.Issuer, a.publicKey), a, token.NewGrants()}
	a.signings = NewCrowd(a, signingPatience, a.newSigner)
	a.Providers = cmp.Or(a.Providers, new(provider.Set))
	if err := a.Store.Exclusive(ctx, a.begin); err != nil {
		return nil, err
	}
	if err := a.Store.Exclusive(ctx, a.declareTerms); err != nil {
		return nil, err
	}
	if _, err := a.current(a.Store.Read(ctx)); err != nil {
		return nil, err
	}
	if err := a.openLedger(ctx); err != nil {
		return nil, err
	}
	ctx, a.stop = context.WithCancel(context.WithoutCancel(ctx))
	a.upkeep = ctx
	a.draining, a.drain = context.WithCancel(ctx)
	a.closeTogether, a.confirmTogether = inBatches(a, a.commitCloses), inBatches(a, a.confirm)
	a.running.Go(func() { a.keepTally(ctx) })
	a.Every(min(adoptAfter, a.Lease/2), "look for unconfirmed stops", a.adopt)
	a.Every(pollEvery, "read the log", a.poll)
	a.Every(time.Second, "stamp stopped delegations", a.StampAll)
	a.Every(max(a.Lease/10, pollEvery), "forget silent verifiers", a.newJanitor())
	a.Every(time.Minute, "forget what has expired", a.forget)
	a.Every(time.Hour, "forget people who are long gone", a.forgetPeople)
	a.Every(min(a.Lease, time.Minute), "retire old keys", a.retireKeys)
	a.Every(time.Second, "stop the roots that exceed the providers' settings", (&sweeper{Authority: a}).sweep)
	a.Every(time.Minute, "forget the identities of ended roots", a.forgetIdentities)
	a.keepLedger()
	if a.Stream != nil {
		a.running.Go(func() { a.publish(ctx) })
		a.running.Go(func() { a.listen(ctx) })
	}
	return a, nil
}

func (a *Authority) begin(tx *store.Tx) error {
	if _, err := tx.State(); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// A time, so that a new database at an old URL is a later generation.
	if err := tx.Begin(uint64(a.Now().UnixMilli())); err != nil {
		return err
	}
	return tx.AddKey(a.Vault.New(keys.ForTokens, a.Now()))
}

// Drain answers the syncs that are being held, so that a shutdown is quick.
func (a *Authority) Drain() { a.drain() }

// Close stops the upkeep. It leaves the store open.
func (a *Authority) Close() {
	a.stop()
	a.running.Wait()
}

// Every repeats a piece of upkeep until Close, and logs only when it starts to fail.
func (a *Authority) Every(pause time.Duration, what string, work func(context.Context) error) {
	ctx := a.upkeep
	a.running.Go(func() {
		for failing := false; client.Sleep(ctx, pause); {
			attempt, cancel := context.WithTimeout(ctx, upkeepTimeout)
			err := work(attempt)
			cancel()
			if err != nil && !failing && ctx.Err() == nil {
				a.Log.Error("cannot "+what, "error", err)
			}
			failing = err != nil
		}
	})
}

func (a *Authority) forget(ctx context.Context) error {
	a.cache.sweep(a.compacted())
	return a.Store.Control(ctx, func(tx *store.Tx) error {
		if err := tx.ForgetBearers(a.Now().Add(-clockMargin).Unix()); err != nil {
			return err
		}
		if err := tx.ForgetCodes(a.Now().UnixMilli()); err != nil {
			return err
		}
		return tx.ForgetUsed(a.Now().Add(-clockMargin))
	})
}
