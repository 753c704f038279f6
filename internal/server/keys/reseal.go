package keys

import "github.com/mandat/mandat/internal/server/store"

// Reseal returns a key of v's as another vault seals it.
func (v *Vault) Reseal(key store.Key, next *Vault) (store.Key, error) {
	private, err := v.Open(key)
	if err != nil {
		return key, err
	}
	key.Sealed = next.aead.Seal([]byte{sealVersion}, nil, private.Seed(), bound(key))
	return key, nil
}
