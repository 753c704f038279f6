package passkey

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/webauthn"
)

// A stolen cookie must not add or swap a passkey. So the first takes a sign-in of a moment ago,
// which a cookie cannot renew, and every later change takes a passkey that the owner has.

const (
	// FreshSignIn is how long after a sign-in a first passkey can be begun.
	FreshSignIn = 5 * time.Minute

	maxPasskeys  = 10
	maxAddedADay = 20
	maxNameBytes = 100
)

// Account is whom a new passkey is for.
type Account struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Algorithms any    `json:"algorithms"`
}

// Created is a new passkey, with the challenge that it was made for.
type Created struct {
	webauthn.Created
	Challenge string `json:"challenge"`
}

// Addition is someone's wish to add a passkey, as far as it has got.
type Addition struct {
	By       authority.Requester
	SignedIn time.Time
	Name     string
	Created  *Created
	// Consent is by a passkey that they have.
	Consent *api.Assertion
}

// PromptToAdd returns the next thing that the browser must do, or nil if it can send the addition.
func (k Keeper) PromptToAdd(ctx context.Context, add Addition) (*Prompt, error) {
	owner, err := k.a.PartyOf(ctx, add.By)
	if err != nil {
		return nil, err
	}
	if add.Created == nil {
		return k.promptToCreate(k.a.Store.Read(ctx), owner, add)
	}
	key, err := k.created(owner, add)
	if err != nil {
		return nil, err
	}
	keys, err := k.Of(k.a.Store.Read(ctx), owner.DID)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	return k.Ask(keys, event.Statement{Add: key.ID})
}

func (k Keeper) promptToCreate(r store.Reader, owner store.Party, add Addition) (*Prompt, error) {
	keys, err := k.mayAdd(r, owner, add, FreshSignIn)
	if err != nil {
		return nil, err
	}
	p, err := k.newPrompt(keys)
	handle := sha256.Sum256([]byte(owner.DID))
	p.New = &Account{base64.RawURLEncoding.EncodeToString(handle[:]), owner.Name, webauthn.Algorithms}
	p.Challenge = k.a.Vault.SealText("passkey "+owner.DID, []byte(p.Time.Format(time.RFC3339)))
	return p, err
}

// mayAdd returns the passkeys that the owner has, if there may be one more.
func (k Keeper) mayAdd(r store.Reader, owner store.Party, add Addition, fresh time.Duration) ([]store.Passkey, error) {
	if err := authority.CheckText(api.InvalidRequest, "the name", add.Name, maxNameBytes); err != nil {
		return nil, err
	}
	keys, err := k.Of(r, owner.DID)
	if err != nil {
		return nil, err
	}
	added, err := r.PasskeysAdded(owner.DID, k.a.Now().Add(-24*time.Hour).UnixMilli())
	switch {
	case err != nil:
		return nil, err
	case add.Name == "" || slices.ContainsFunc(keys, func(key store.Passkey) bool { return strings.EqualFold(key.Name, add.Name) }):
		return nil, api.InvalidRequest.Errorf("give the passkey a name that none of yours has")
	case len(keys) >= maxPasskeys || added >= maxAddedADay:
		return nil, api.LimitExceeded.Errorf("you can have %d passkeys, and add %d in a day", maxPasskeys, maxAddedADay)
	case len(keys) == 0 && k.a.Now().Sub(add.SignedIn) > fresh:
		return nil, api.InvalidRequest.Errorf("a first passkey can be added only within %d minutes of signing in", int(FreshSignIn.Minutes()))
	}
	return keys, nil
}

// created returns a passkey that was made for a challenge which this owner got a moment ago.
func (k Keeper) created(owner store.Party, add Addition) (key store.Passkey, err error) {
	site, err := k.Site()
	if err != nil {
		return key, err
	}
	text, _ := k.a.Vault.UnsealText("passkey "+owner.DID, add.Created.Challenge)
	if made, err := time.Parse(time.RFC3339, string(text)); err != nil || k.expired(made) {
		return key, errUnsigned("the passkey was made for someone else, or more than %d minutes ago", int(challengeLife.Minutes()))
	}
	made, err := site.Register(add.Created.Created, add.Created.Challenge)
	if err != nil {
		return key, errUnsigned("the new passkey cannot be used: %v", err)
	}
	return store.Passkey{
		ID: api.PasskeyIDOf(made.PublicKey), Name: add.Name, Issuer: k.a.Issuer, Credential: made.ID, PublicKey: made.PublicKey,
		AddedMS: k.a.Now().UnixMilli(), Owner: owner,
	}, nil
}

// Add stores a new passkey, on record. A repeat changes nothing.
func (k Keeper) Add(ctx context.Context, add Addition) error {
	owner, err := k.a.PartyOf(ctx, add.By)
	if err != nil {
		return err
	}
	if add.Created == nil {
		if _, err = k.promptToCreate(k.a.Store.Read(ctx), owner, add); err == nil {
			err = api.InvalidRequest.Errorf("the browser made no passkey").WithHint("That needs JavaScript.")
		}
		return err
	}
	key, err := k.created(owner, add)
	if err != nil {
		return err
	}
	var signed *event.Signature
	return k.change(ctx, func(r store.Reader) (needed bool, err error) {
		known, err := r.Passkey(key.ID)
		if found, err := store.Found(err); err != nil || (found && known.Owner.DID == owner.DID && known.RemovedMS == 0) {
			return false, err
		} else if found {
			return false, api.Conflict.Errorf("that passkey is someone else's, or was removed").WithHint("Make a new one.")
		}
		if now, err := r.Party(owner.DID); err != nil {
			return false, err
		} else if now.RemovedMS != 0 {
			return false, api.AccessDenied.Errorf("your sign-in has ended, so nothing was done")
		}
		keys, err := k.mayAdd(r, owner, add, FreshSignIn+challengeLife)
		if signed = nil; err == nil && len(keys) > 0 {
			signed, err = k.check(keys, event.Statement{Add: key.ID}, add.Consent)
		}
		return true, err
	}, func(tx *store.Tx) error {
		if err := tx.AddPasskey(key); err != nil {
			return err
		}
		return k.a.Record(tx, add.By, key.Step(event.PasskeyAdded, "", signed))
	})
}

// change judges twice: only what has passed once may take the exclusive lock, which holds up every call.
func (k Keeper) change(ctx context.Context, judge func(store.Reader) (needed bool, err error), write func(*store.Tx) error) error {
	if needed, err := judge(k.a.Store.Read(ctx)); !needed || err != nil {
		return err
	}
	return k.a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if needed, err := judge(tx.Reader); !needed || err != nil {
			return err
		}
		return write(tx)
	})
}

// PromptToRemove returns nil if Remove would need no signature to refuse or to do nothing.
func (k Keeper) PromptToRemove(ctx context.Context, by authority.Requester, id string) (*Prompt, error) {
	keys, err := k.Own(ctx, by)
	if !slices.ContainsFunc(keys, func(key store.Passkey) bool { return key.ID == id }) {
		return nil, err
	}
	return k.Ask(keys, event.Statement{Remove: id})
}

// Remove takes out a passkey of the caller's own, with the consent of any of them. A repeat changes nothing.
func (k Keeper) Remove(ctx context.Context, by authority.Requester, id string, consent *api.Assertion) (key store.Passkey, err error) {
	var signed *event.Signature
	err = k.change(ctx, func(r store.Reader) (needed bool, err error) {
		if key, err = find(r, id); err == nil && (by.DID.IsZero() || key.Owner.DID != by.DID.String()) {
			err = errNoPasskey(id)
		}
		if err != nil || key.RemovedMS != 0 {
			return false, err
		}
		keys, err := k.Of(r, key.Owner.DID)
		if err == nil {
			signed, err = k.check(keys, event.Statement{Remove: id}, consent)
		}
		return true, err
	}, func(tx *store.Tx) error { return k.a.RemovePasskey(tx, by, key, "", signed) })
	return key, err
}
