package authority

import (
	"context"
	"errors"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// signing is a request for a token that reads a few rows, and stores at most a delegation.
type signing struct {
	footing store.Footing
	// grantBytes is the length of the token's grant.
	grantBytes int
	// sign checks and signs, as act's function does. It may be called twice.
	sign func(store.Reader, view, time.Time) (*birth, error)
}

// signingPatience is the most that a crowd's tokens wait, to share a commit with more.
const signingPatience = 20 * time.Millisecond

// signTogether is act for a signing. Its token may leave only if this returns nil.
func (a *Authority) signTogether(ctx context.Context, by Requester, s signing) error {
	if s.grantBytes >= a.Limits.TokenBytes { // it takes milliseconds, which others need not wait for
		return a.signings.Alone(ctx, by, s)
	}
	return a.signings.Join(ctx, "", by, s)
}

// signer is the sitting of signings. It takes the same few statements for any number of them.
type signer struct {
	tx       *store.Tx
	foreseen store.Reader
	view     view
	now      time.Time

	rows   []store.Delegation
	events []event.Event
}

func (a *Authority) newSigner(tx *store.Tx, signings []signing) (Sitting[signing], error) {
	v, err := a.trusted(tx.Reader)
	if err != nil {
		return nil, err
	}
	footings := make([]store.Footing, len(signings))
	for i, s := range signings {
		footings[i] = s.footing
	}
	foreseen, err := tx.Foresee(footings)
	return &signer{tx: tx, foreseen: foreseen, view: v, now: a.Now()}, err
}

func (t *signer) Serve(s signing) (refusal, err error) {
	born, err := s.sign(t.foreseen, t.view, t.now)
	if _, refused := errors.AsType[*api.Error](err); refused {
		return err, nil
	}
	if born != nil {
		t.rows, t.events = append(t.rows, born.row), append(t.events, born.event)
	}
	return nil, err
}

func (t *signer) Save() error {
	if err := t.tx.AddDelegation(t.rows...); err != nil {
		return err
	}
	return t.tx.Record(t.events...)
}
