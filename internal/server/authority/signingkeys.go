package authority

import (
	"context"
	"slices"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// DescribeKey returns what is public of one of the authority's keys.
func DescribeKey(key store.Key) (api.Key, error) {
	id, err := did.FromPublicKey(key.Public)
	return api.Key{ID: key.ID, Purpose: key.Purpose, DID: id.String(), State: key.State, Since: store.Time(max(key.CreatedMS, key.SinceMS))}, err
}

// Rotate replaces the signing key.
//
// A verifier fetches keys for unknown ids only now and then, but at once for an
// id that a lease names. So the new key is published, and signs only when every
// lease that did not name it has ended. A rotation that is cut short leaves the
// key pending, for the next one to take up.
func (a *Authority) Rotate(ctx context.Context, by Requester, request api.RotateRequest) (api.Rotation, error) {
	r := a.Store.Read(ctx)
	if _, err := a.trusted(r); err != nil {
		return api.Rotation{}, err
	}
	if request.Compromised {
		return a.rotateCompromised(ctx, by)
	}
	var next store.Key
	err := a.Change(ctx, by, MayRotate, func(tx *store.Tx) (err error) {
		next, err = a.pendingKey(tx, by)
		return err
	})
	if err != nil {
		return api.Rotation{}, err
	}
	if err := a.outlastLeases(ctx); err != nil {
		return api.Rotation{}, err
	}
	by.Spent = nil // the first step used them up
	if err := a.Change(ctx, by, MayRotate, func(tx *store.Tx) error { return a.promote(tx, by, next.ID) }); err != nil {
		return api.Rotation{}, err
	}
	return api.Rotation{Key: next.ID}, nil
}

func (a *Authority) pendingKey(tx *store.Tx, by Requester) (store.Key, error) {
	published, err := tx.Keys(keys.ForTokens)
	if err != nil {
		return store.Key{}, err
	}
	if i := slices.IndexFunc(published, func(key store.Key) bool { return key.State == api.KeyPending }); i >= 0 {
		return published[i], nil
	}
	return a.addKey(tx, by, keys.ForTokens, api.KeyPending)
}

// outlastLeases returns when every lease that was given before the call has ended.
func (a *Authority) outlastLeases(ctx context.Context) error {
	r := a.Store.Read(ctx)
	if _, err := a.trusted(r); err != nil { // wakes the held syncs
		return err
	}
	instances, err := r.Instances()
	var longest time.Duration
	for _, i := range instances {
		longest = max(longest, a.Outlasted(i))
	}
	if err == nil && !client.Sleep(ctx, longest) {
		return ctx.Err()
	}
	return err
}

// promote makes a pending key sign, unless another rotation has moved it on.
func (a *Authority) promote(tx *store.Tx, by Requester, id string) error {
	published, err := tx.Keys(keys.ForTokens)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(published, func(key store.Key) bool { return key.ID == id })
	if i < 0 {
		return api.Conflict.Errorf("the new key was revoked before it could sign").WithHint("\"mandat key list\" shows the one that signs")
	}
	if published[i].State != api.KeyPending {
		return nil
	}
	for _, key := range published {
		if key.State == api.KeySigning {
			if err := a.moveKey(tx, by, key, api.KeyRetiring); err != nil {
				return err
			}
		}
	}
	return a.moveKey(tx, by, published[i], api.KeySigning)
}

// retireKeys withdraws the keys under which every token has expired.
func (a *Authority) retireKeys(ctx context.Context) error {
	before := a.Now().Add(-tokensLast).UnixMilli()
	due := func(r store.Reader) ([]store.Key, error) {
		published, err := r.Keys(keys.ForTokens)
		return slices.DeleteFunc(published, func(key store.Key) bool { return key.State != api.KeyRetiring || key.SinceMS > before }), err
	}
	if old, err := due(a.Store.Read(ctx)); err != nil || len(old) == 0 {
		return err
	}
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		old, err := due(tx.Reader)
		for i := 0; err == nil && i < len(old); i++ {
			err = a.moveKey(tx, Requester{}, old[i], api.KeyRetired)
		}
		return err
	})
}

// replaceKeys makes a new key sign at once, and revokes all earlier ones, since
// what leaked one may have leaked any. Both are in one commit, so no lease that
// carries the entries is under a key that they name.
func (a *Authority) replaceKeys(tx *store.Tx, by Requester, why string) (store.Key, error) {
	earlier, err := tx.AllKeys()
	if err != nil {
		return store.Key{}, err
	}
	for _, key := range earlier {
		if key.Purpose != keys.ForTokens || key.State == api.KeyRevoked {
			continue
		}
		if _, _, err := a.addStop(tx, by, target{kind: revocation.SigningKey, id: key.ID}, why); err != nil {
			return store.Key{}, err
		}
		if err := a.moveKey(tx, by, key, api.KeyRevoked); err != nil {
			return store.Key{}, err
		}
	}
	return a.addKey(tx, by, keys.ForTokens, api.KeySigning)
}

func (a *Authority) addKey(tx *store.Tx, by Requester, purpose string, state api.KeyState) (store.Key, error) {
	key := a.Vault.New(purpose, a.Now())
	key.State = state
	if err := tx.AddKey(key); err != nil {
		return key, err
	}
	return key, a.recordKey(tx, by, key)
}

func (a *Authority) moveKey(tx *store.Tx, by Requester, key store.Key, state api.KeyState) error {
	key.State, key.SinceMS = state, a.Now().UnixMilli()
	if err := tx.PutKey(key); err != nil {
		return err
	}
	return a.recordKey(tx, by, key)
}

func (a *Authority) recordKey(tx *store.Tx, by Requester, key store.Key) error {
	described, err := DescribeKey(key)
	if err != nil {
		return err
	}
	return a.Record(tx, by, event.Event{Key: &described})
}
