package store

import (
	"cmp"

	"github.com/mandat/mandat/internal/wire/api"
)

// Key is one of the authority's own keys, sealed by package keys.
type Key struct {
	ID        string
	Purpose   string
	Public    []byte
	Sealed    []byte
	State     api.KeyState
	CreatedMS int64
	SinceMS   int64 // when its state last changed, or zero
}

func (r Reader) keys(where string, args ...any) ([]Key, error) {
	return all(r, func(k *Key) []any {
		return []any{&k.ID, &k.Purpose, &k.Public, &k.Sealed, &k.State, &k.CreatedMS, &k.SinceMS}
	},
		`SELECT id, purpose, public_key, sealed, state, created_ms, since_ms FROM signing_keys `+where+` ORDER BY created_ms, id`, args...)
}

// Keys returns the keys for a purpose that are neither retired nor revoked,
// oldest first.
func (r Reader) Keys(purpose string) ([]Key, error) {
	return r.keys(`WHERE purpose = $1 AND state NOT IN ($2, $3)`, purpose, api.KeyRetired, api.KeyRevoked)
}

// AllKeys returns every key that the authority has had, oldest first.
func (r Reader) AllKeys() ([]Key, error) { return r.keys(``) }

// AddKey stores a key. Without a state it signs.
func (tx *Tx) AddKey(k Key) error {
	if err := tx.do(`INSERT INTO signing_keys (id, purpose, public_key, sealed, state, created_ms) VALUES ($1, $2, $3, $4, $5, $6)`,
		k.ID, k.Purpose, k.Public, k.Sealed, cmp.Or(k.State, api.KeySigning), k.CreatedMS); err != nil {
		return err
	}
	return tx.Revise()
}

// PutKey stores a key's state and seal. One that is out of use loses its private half.
func (tx *Tx) PutKey(k Key) error {
	if k.State == api.KeyRetired || k.State == api.KeyRevoked {
		k.Sealed = []byte{}
	}
	if err := tx.do(`UPDATE signing_keys SET sealed = $2, state = $3, since_ms = $4 WHERE id = $1`, k.ID, k.Sealed, k.State, k.SinceMS); err != nil {
		return err
	}
	return tx.Revise()
}
