package authority

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"sync"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// view is the state as just read from SQL. The cache holds all stops up to its head.
type view struct {
	store.State
	*directory
}

// directory is what changes seldom. A new revision replaces it whole, and with
// it all that was worked out from it.
type directory struct {
	revision    uint64
	verifiers   verifiers
	publicKeys  map[string]ed25519.PublicKey
	keyIDs      []string
	tokenSigner *jws.Signer
	leaseSigner *jws.Signer
	stopSigner  *jws.Signer

	leads    *lru.Cache[string, leadSettings] // by DID
	narrowed *lru.Cache[narrowing, grant.Grant]
}

// cache holds committed records only, and SQL says when it is behind.
type cache struct {
	mu        sync.RWMutex
	directory *directory
	stops     *stop.Set
	have      uint64
	// rolledBack says how this generation's SQL was once behind the cache.
	rolledBack string
}

// current reads the state and brings the cache up to it. It holds no lock while
// it reads, so concurrent callers may load the same rows.
func (a *Authority) current(r store.Reader) (view, error) {
	if r.Tentative {
		return view{}, errors.New("the cache cannot be filled from an exclusive transaction")
	}
	seen := a.cache.position() // first, so that SQL cannot honestly be behind it
	state, err := r.State()
	if err != nil {
		return view{}, err
	}
	if state.Suspended == "" {
		state.Suspended = a.cache.lost(seen, state)
	}
	dir, have := a.cache.at(state.Generation)
	behind := dir == nil || dir.revision < state.Revision || have < state.Head
	for have < state.Head {
		entries, through, err := a.entries(r, have, state.Head, a.compacted())
		if err != nil {
			return view{}, err
		}
		a.cache.add(state.Generation, entries, through, a.compacted())
		have = through
	}
	if dir == nil || dir.revision < state.Revision {
		if dir, err = a.loadDirectory(r, state.Revision); err != nil {
			return view{}, err
		}
		a.cache.setDirectory(dir)
	}
	if behind {
		a.advanced.fire()
	}
	return view{state, dir}, nil
}

// trusted is current for work that a suspended authority refuses.
func (a *Authority) trusted(r store.Reader) (view, error) {
	v, err := a.current(r)
	if err == nil && v.Suspended != "" {
		err = errSuspended(v.Suspended)
	}
	return v, err
}

func errSuspended(why string) error {
	return api.Unavailable.Errorf("the authority is suspended: %s", why).
		WithHint("its database was rolled back; run \"mandat restore --in-place\" on its host to start a new generation")
}

// poll notices what other replicas did, and tells them of a rollback.
func (a *Authority) poll(ctx context.Context) error {
	r := a.Store.Read(ctx)
	v, err := a.current(r)
	if err != nil || v.Suspended == "" {
		return err
	}
	if stored, err := r.State(); err != nil || stored.Suspended != "" {
		return err
	}
	a.Log.Error("suspending the authority: " + v.Suspended)
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if stored, err := tx.State(); err != nil || stored.Generation != v.Generation {
			return err
		}
		return tx.Suspend(v.Suspended)
	})
}

// entries returns one page of the live entries after a number, and how far it reaches.
func (a *Authority) entries(r store.Reader, after, head uint64, compacted int64) ([]revocation.Entry, uint64, error) {
	if after >= head {
		return nil, head, nil
	}
	stops, err := r.Stops(after, head, compacted, syncPage)
	if err != nil {
		return nil, 0, err
	}
	entries := make([]revocation.Entry, len(stops))
	for i, stop := range stops {
		entries[i] = stop.Entry
	}
	if len(entries) == syncPage {
		head = entries[syncPage-1].Number
	}
	return entries, head, nil
}

func (a *Authority) loadDirectory(r store.Reader, revision uint64) (*directory, error) {
	enrolled, err := r.Parties(api.Verifier, "", maxVerifiers)
	if err != nil {
		return nil, err
	}
	sealed, err := r.Keys(keys.ForTokens)
	if err != nil {
		return nil, err
	}
	dir := &directory{revision: revision, verifiers: newVerifiers(a.Issuer, enrolled), publicKeys: map[string]ed25519.PublicKey{}}
	// lru.New fails only for a size below one.
	dir.leads, _ = lru.New[string, leadSettings](cachedLeads)
	dir.narrowed, _ = lru.New[narrowing, grant.Grant](cachedNarrowings)
	for _, key := range sealed {
		private, err := a.Vault.Open(key)
		if err != nil {
			return nil, err
		}
		dir.publicKeys[key.ID] = key.Public
		dir.keyIDs = append(dir.keyIDs, key.ID)
		if key.State != api.KeySigning {
			continue
		}
		signer := func(typ string) *jws.Signer { return jws.NewSigner(private, jws.Header{Type: typ, KeyID: key.ID}) }
		dir.tokenSigner, dir.leaseSigner, dir.stopSigner = signer(token.Type), signer(api.LeaseType), signer(api.StopType)
	}
	if dir.tokenSigner == nil {
		return nil, errors.New("the database has no signing key")
	}
	return dir, nil
}

// publicKey finds a signing key, which another replica may have just made.
func (a *Authority) publicKey(ctx context.Context, id string) (ed25519.PublicKey, error) {
	if key, ok := a.cache.latest().publicKeys[id]; ok {
		return key, nil
	}
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return nil, api.Unavailable.Errorf("the authority cannot read its keys")
	}
	if key, ok := v.publicKeys[id]; ok {
		return key, nil
	}
	if a.cache.keyRevoked(id) {
		return nil, stop.ErrKeyRevoked
	}
	return nil, token.ErrUnknownKey
}

// JWKS returns the keys that tokens may be signed with.
func (a *Authority) JWKS(ctx context.Context) (jose.JSONWebKeySet, error) {
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return jose.JSONWebKeySet{}, err
	}
	var set jose.JSONWebKeySet
	for _, id := range v.keyIDs {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: v.publicKeys[id], KeyID: id, Use: "sig", Algorithm: string(jose.EdDSA)})
	}
	return set, nil
}

// at returns what is cached for a generation, and starts afresh for a later one.
func (c *cache) at(generation uint64) (*directory, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stops == nil || c.stops.Generation() < generation {
		c.stops, c.have, c.rolledBack = stop.NewSet(generation), 0, ""
	}
	return c.directory, c.have
}

func (c *cache) position() revocation.Position {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.stops == nil {
		return revocation.Position{}
	}
	return revocation.Position{Generation: c.stops.Generation(), Number: c.have}
}

// lost says why the state cannot be trusted, if SQL lacks a stop that was seen
// in it before, as after a failover to a stale copy. New stops would reuse
// numbers that the cache takes as loaded.
func (c *cache) lost(seen revocation.Position, state store.State) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stops == nil || c.stops.Generation() < state.Generation {
		return ""
	}
	if state.Generation < seen.Generation || (state.Generation == seen.Generation && state.Head < seen.Number) {
		c.rolledBack = fmt.Sprintf("it read stop %d of generation %d, which its database now lacks", seen.Number, seen.Generation)
	}
	return c.rolledBack
}

// latest returns the directory without asking SQL whether it is current.
func (c *cache) latest() *directory {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.directory
}

func (c *cache) setDirectory(dir *directory) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.directory == nil || c.directory.revision < dir.revision {
		c.directory = dir
	}
}

func (c *cache) add(generation uint64, entries []revocation.Entry, through uint64, compacted int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation == c.stops.Generation() {
		c.stops.Add(entries...)
		c.stops.Compact(compacted)
		c.have = max(c.have, through)
	}
}

func (c *cache) sweep(compacted int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops.Compact(compacted)
	c.stops.Sweep()
}

// check is as current as the last call of Authority.current.
func (c *cache) check(marks *stop.Chain) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stops.Check(marks)
}

func (c *cache) keyRevoked(keyID string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stops.KeyRevoked(keyID)
}
