package authority

import (
	"math"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// RemovePasskey takes a passkey out of use, on record. It needs an Exclusive transaction.
func (a *Authority) RemovePasskey(tx *store.Tx, by Requester, k store.Passkey, reason string, signed *event.Signature) error {
	if err := tx.RemovePasskey(k.ID, a.Now().UnixMilli()); err != nil {
		return err
	}
	return a.Record(tx, by, k.Step(event.PasskeyRemoved, reason, signed))
}

// RemovePasskeysOf removes an operator's or a person's passkeys. Call it before their party is removed.
func (a *Authority) RemovePasskeysOf(tx *store.Tx, kind api.PartyKind, name, reason string) error {
	owner, err := tx.PartyNamed(kind, name)
	if found, err := store.Found(err); !found {
		return err
	}
	keys, err := tx.PasskeysOf(owner.DID)
	for i := 0; err == nil && i < len(keys); i++ {
		err = a.RemovePasskey(tx, Requester{}, keys[i], reason, nil)
	}
	return err
}

func (a *Authority) removeAllPasskeys(tx *store.Tx, reason string) error {
	keys, err := tx.Passkeys("", "", math.MaxInt32)
	for i := 0; err == nil && i < len(keys); i++ {
		err = a.RemovePasskey(tx, Requester{}, keys[i], reason, nil)
	}
	return err
}
