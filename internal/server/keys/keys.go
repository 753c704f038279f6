// Package keys seals the authority's signing keys, so that a copy of the
// database alone cannot sign.
package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
)

const (
	// MinSecretBytes is long enough for a random secret. There is no stretching,
	// so it must not be a password.
	MinSecretBytes = 32
	// ForTokens is the purpose of the keys that sign tokens, leases and stops.
	ForTokens = "token"
	// ForLog is the purpose of the key that signs the record's checkpoints.
	ForLog = "log"

	sealVersion = 1
)

// ErrWrongSecret says that keys were sealed under another secret.
var ErrWrongSecret = errors.New("the secret does not open the signing keys: it must be the one that they were last sealed under")

// Vault seals and opens keys under one secret, with AES-256-GCM.
type Vault struct{ aead cipher.AEAD }

// NewVault derives the sealing key from a secret.
func NewVault(secret []byte) (*Vault, error) {
	if len(secret) < MinSecretBytes {
		return nil, fmt.Errorf("the secret has %d bytes, and needs at least %d random ones", len(secret), MinSecretBytes)
	}
	key, err := hkdf.Key(sha256.New, secret, nil, "mandat signing keys", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Vault{aead}, nil
}

// New makes a sealed key, whose id is its RFC 7638 thumbprint.
func (v *Vault) New(purpose string, now time.Time) store.Key {
	fresh := did.NewKey()
	key := store.Key{ID: fresh.DID().Thumbprint(), Purpose: purpose, Public: fresh.DID().PublicKey(), CreatedMS: now.UnixMilli()}
	key.Sealed = v.aead.Seal([]byte{sealVersion}, nil, fresh.PrivateKey().Seed(), bound(key))
	return key
}

// Open returns the private key. It also vouches for the row's other fields, so
// a public key that was planted in the database is never published.
func (v *Vault) Open(key store.Key) (ed25519.PrivateKey, error) {
	if len(key.Sealed) == 0 || key.Sealed[0] != sealVersion {
		return nil, fmt.Errorf("signing key %s is sealed in a format that this version does not know", key.ID)
	}
	seed, err := v.aead.Open(nil, nil, key.Sealed[1:], bound(key))
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, ErrWrongSecret
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

func bound(key store.Key) []byte {
	return append([]byte(key.Purpose+"\x00"+key.ID+"\x00"), key.Public...)
}

// Reseal returns a key of v's as another vault seals it.
func (v *Vault) Reseal(key store.Key, next *Vault) (store.Key, error) {
	private, err := v.Open(key)
	if err != nil {
		return key, err
	}
	key.Sealed = next.aead.Seal([]byte{sealVersion}, nil, private.Seed(), bound(key))
	return key, nil
}

// Seal hides data that belongs to one record, so that what the database has
// deleted cannot be read from its free pages or its backups without the secret.
func (v *Vault) Seal(record string, data []byte) []byte {
	return v.aead.Seal([]byte{sealVersion}, nil, data, []byte("data\x00"+record))
}

// Unseal returns what Seal hid for the same record.
func (v *Vault) Unseal(record string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, ErrWrongSecret
	}
	data, err := v.aead.Open(nil, nil, sealed[1:], []byte("data\x00"+record))
	if err != nil {
		return nil, ErrWrongSecret
	}
	return data, nil
}
