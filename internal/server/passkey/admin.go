package passkey

import (
	"context"
	"errors"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const pageSize = 1000

var mayManage = authority.NewRight("list or remove others' passkeys", api.Admin)

// List shows an admin anyone's passkeys.
func (k Keeper) List(ctx context.Context, by authority.Requester, query api.PasskeyQuery) (list api.PasskeyList, err error) {
	r := k.a.Store.Read(ctx)
	if _, err := authority.Operator(r, by, mayManage); err != nil {
		return list, err
	}
	if err := authority.CheckText(api.InvalidRequest, "the query", query.Owner+query.After, 2<<10); err != nil {
		return list, err
	}
	keys, err := r.Passkeys(query.Owner, query.After, pageSize)
	for _, key := range keys {
		list.Passkeys = append(list.Passkeys, Describe(key))
	}
	if len(keys) == pageSize {
		list.Next = keys[pageSize-1].ID
	}
	return list, err
}

// Withdraw lets an admin remove a passkey that was lost or stolen. A repeat changes nothing.
func (k Keeper) Withdraw(ctx context.Context, by authority.Requester, ref api.PasskeyRef) (removed api.Passkey, err error) {
	err = k.a.Change(ctx, by, mayManage, func(tx *store.Tx) error {
		key, err := find(tx.Reader, ref.ID)
		if removed = Describe(key); err != nil || key.RemovedMS != 0 {
			return err
		}
		// A cookie can sign a command line in, and would then take away the passkey that guards against its theft.
		if key.Owner.Kind == api.Person && key.Owner.Name == by.Person {
			return api.AccessDenied.Errorf("an admin who signed in through a provider cannot remove their own passkey here").
				WithHint("remove it at %s with one of your passkeys, or ask another admin", k.Page())
		}
		return k.a.RemovePasskey(tx, by, key, "an admin removed it", nil)
	})
	return removed, err
}

// Describe returns a passkey as people see it.
func Describe(key store.Passkey) api.Passkey {
	return api.Passkey{ID: key.ID, Name: key.Name, Owner: key.Owner.Name, Added: store.Time(key.AddedMS)}
}

func find(r store.Reader, id string) (store.Passkey, error) {
	if !api.PasskeyID.Matches(id) {
		return store.Passkey{}, errNoPasskey(id)
	}
	key, err := r.Passkey(id)
	if errors.Is(err, store.ErrNotFound) {
		err = errNoPasskey(id)
	}
	return key, err
}

func errNoPasskey(id string) error { return api.NotFound.Errorf("there is no passkey %.40q", id) }
