package store

// Key is one of the authority's own keys, sealed by package keys.
type Key struct {
	ID        string
	Purpose   string
	Public    []byte
	Sealed    []byte
	CreatedMS int64
}

// Keys returns the keys for a purpose, oldest first.
func (r Reader) Keys(purpose string) ([]Key, error) {
	return all(r, func(k *Key) []any { return []any{&k.ID, &k.Purpose, &k.Public, &k.Sealed, &k.CreatedMS} },
		`SELECT id, purpose, public_key, sealed, created_ms FROM signing_keys WHERE purpose = $1 ORDER BY created_ms, id`, purpose)
}

// AddKey stores a key.
func (tx *Tx) AddKey(k Key) error {
	if err := tx.do(`INSERT INTO signing_keys (id, purpose, public_key, sealed, created_ms) VALUES ($1, $2, $3, $4, $5)`,
		k.ID, k.Purpose, k.Public, k.Sealed, k.CreatedMS); err != nil {
		return err
	}
	return tx.Revise()
}
