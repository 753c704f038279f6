package verifier

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// refetchEvery keeps strangers' key ids from becoming load on the authority.
	refetchEvery = 10 * time.Second
	fetchTimeout = 3 * time.Second
)

// Keys is a copy of the issuer's JWKS. It is safe for concurrent use.
type Keys struct {
	client *client.Client
	keys   atomic.Pointer[map[string]ed25519.PublicKey]

	mu      sync.Mutex // held while fetching
	lastTry time.Time
	lastErr error
}

// NewKeys returns a key set that fills on first use.
func NewKeys(c *client.Client) *Keys {
	k := &Keys{client: c}
	k.keys.Store(&map[string]ed25519.PublicKey{})
	return k
}

// Key finds a key that anyone may have named, fetching at a limited rate. Its
// error is an api.Unavailable if it cannot tell.
func (k *Keys) Key(ctx context.Context, id string) (ed25519.PublicKey, error) {
	return k.find(ctx, id, true)
}

// Expect finds a key that the authority itself named, fetching at once.
func (k *Keys) Expect(ctx context.Context, id string) (ed25519.PublicKey, error) {
	return k.find(ctx, id, false)
}

func (k *Keys) find(ctx context.Context, id string, limited bool) (ed25519.PublicKey, error) {
	if key, ok := (*k.keys.Load())[id]; ok {
		return key, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if key, ok := (*k.keys.Load())[id]; ok {
		return key, nil
	}
	if !limited || time.Since(k.lastTry) >= refetchEvery {
		k.lastErr = k.fetch(ctx)
		if limited {
			k.lastTry = time.Now()
		}
	}
	if key, ok := (*k.keys.Load())[id]; ok {
		return key, nil
	}
	if k.lastErr != nil {
		return nil, k.lastErr
	}
	return nil, token.ErrUnknownKey
}

// forget drops a key that the authority has withdrawn.
func (k *Keys) forget(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys := maps.Clone(*k.keys.Load())
	delete(keys, id)
	k.keys.Store(&keys)
}

func (k *Keys) fetch(ctx context.Context) error {
	// Others wait for this fetch, so one caller's hang-up must not spoil it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	var set jws.KeySet
	if err := k.client.Do(ctx, client.Request{Path: api.KeysPath, Hedged: true}, &set); err != nil {
		return fmt.Errorf("%w: %w", api.Unavailable.Errorf("cannot fetch the authority's keys"), err)
	}
	k.keys.Store(new(set.ByID()))
	return nil
}
