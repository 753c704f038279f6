package authority

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Identify returns nil for claims that today's settings refuse, or take for someone else's.
func (a *Authority) Identify(v store.Vouched) *provider.Identity {
	var claims provider.Claims
	if json.Unmarshal([]byte(v.Claims), &claims) != nil || !a.Providers.SignsIn(v.Provider) {
		return nil
	}
	if id, err := a.Providers.Identify(v.Provider, claims); err == nil && id.Subject == v.Subject {
		return id
	}
	return nil
}

// SignedInParty returns the party of a person whose sign-in has not been ended. It has no
// DID if they have needed none so far.
func SignedInParty(r store.Reader, by Requester) (store.Party, error) {
	if err := SignedIn(r, by); err != nil {
		return store.Party{}, err
	}
	p, err := r.PartyNamed(api.Person, by.Person)
	if errors.Is(err, store.ErrNotFound) {
		return store.Party{Kind: api.Person, Name: by.Person}, nil
	}
	return p, err
}

// PartyOf returns the party under which someone answers. A person who has none gets one
// without roles, on record. A stop of their subject removes it, and all that it approved.
func (a *Authority) PartyOf(ctx context.Context, by Requester) (p store.Party, err error) {
	if by.Person == "" {
		return enrolledOperator(a.Store.Read(ctx), by)
	}
	if p, err = SignedInParty(a.Store.Read(ctx), by); err != nil || p.DID != "" {
		return p, err
	}
	err = a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if p, err = SignedInParty(tx.Reader, by); err != nil || p.DID != "" {
			return err
		}
		// Someone who has since signed in under another subject has no claims under this one.
		person, err := tx.Person(by.Person)
		if _, err := store.Found(err); err != nil {
			return err
		}
		id := a.Identify(person.Vouched)
		if id == nil {
			return api.AccessDenied.Errorf("%s is no longer your subject", by.Person).WithHint("sign in again")
		}
		if p.DID = did.NewKey().DID().String(); CheckText(api.InvalidRequest, "the name", id.Name(), maxNoteBytes) == nil {
			p.Owner = id.Name()
		}
		return (&amendment{a: a, tx: tx}).create(&p)
	})
	return p, err
}

// Exclusively is Change for a right that no role gives. Check that first, and again in fn.
func (a *Authority) Exclusively(ctx context.Context, by Requester, fn func(*store.Tx) error) error {
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if err := by.spend(tx); err != nil {
			return err
		}
		return fn(tx)
	})
}
