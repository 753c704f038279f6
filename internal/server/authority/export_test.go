package authority

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	ListedHalts    = listedHalts
	SyncPage       = syncPage
	TokensLast     = tokensLast
	ClockMargin    = clockMargin
	MaxSingleStops = maxSingleStops
)

func (a *Authority) Stamping() *semaphore.Weighted        { return a.stamping }
func (a *Authority) TokenSigner() *jws.Signer             { return a.cache.latest().tokenSigner }
func (a *Authority) LeaseSigner() *jws.Signer             { return a.cache.latest().leaseSigner }
func (a *Authority) RetireKeys(ctx context.Context) error { return a.retireKeys(ctx) }

func (a *Authority) PendingKey(tx *store.Tx, by Requester) (store.Key, error) {
	return a.pendingKey(tx, by)
}

// Mint signs a token for whatever d states.
func (a *Authority) Mint(ctx context.Context, d *token.Delegation) (api.TokenReply, error) {
	v, err := a.trusted(a.Store.Read(ctx))
	if err != nil {
		return api.TokenReply{}, err
	}
	reply, _, err := a.mint(a.Store.Read(ctx), v, d, a.Now(), api.InvalidRequest)
	return reply, err
}

// Listening counts those who wait for a change of verifiers, as every held request does.
func (a *Authority) Listening() int {
	a.bells.mu.Lock()
	defer a.bells.mu.Unlock()
	return len(a.bells.listening[revision{}])
}

// Rings reports whether work wakes those who listen for a topic.
func (a *Authority) Rings(topic any, work func()) bool {
	rung, leave := a.bells.listen(topic)
	defer leave()
	work()
	return len(rung) > 0
}

// Sweep is one whole round of the upkeep that holds roots to the providers' settings.
func (a *Authority) Sweep(ctx context.Context) error {
	return errors.Join((&sweeper{Authority: a}).sweep(ctx), a.forgetIdentities(ctx))
}

// PauseForOperator is an operator's stop that is committed, and not final until the function is called.
func (a *Authority) PauseForOperator() (final func()) {
	committed, landing := make(chan struct{}), make(chan struct{})
	close(committed)
	a.operators.latest.Store(&pause{committed, landing})
	return func() { close(landing) }
}

// Reserved counts a lead's delegations that are under way.
func (a *Authority) Reserved(lead did.DID) int {
	held, _ := a.quotas.Load(lead.String())
	q := held.(*quota)
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending
}

// Sit gives requests one sitting, and returns the refusal of each.
func (c *Crowd[T]) Sit(ctx context.Context, by []Requester, items []T) (refusals []error, err error) {
	var members []*member[T]
	for i, item := range items {
		members = append(members, &member[T]{ctx: ctx, by: by[i], item: item})
	}
	err = c.sit(ctx, members)
	for _, m := range members {
		refusals = append(refusals, m.refusal)
	}
	return refusals, err
}
