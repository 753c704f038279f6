package authority

import (
	"context"
	"crypto/ed25519"
	"errors"
	"strings"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/sized"
	"github.com/mandat/mandat/internal/wire/token"
)

// view is the state as just read from SQL. The cache holds all stops up to its head.
type view struct {
	store.State
	*directory
}

// directory is what changes seldom. A new revision replaces it whole, and with
// it all that was worked out from it.
type directory struct {
	revision     uint64
	verifiers    verifiers
	publicKeys   map[string]ed25519.PublicKey
	keyIDs       []string
	tokenSigner  *jws.Signer
	bearerSigner *jws.Signer
	leaseSigner  *jws.Signer
	stopSigner   *jws.Signer
	movedMS      int64 // when a verifier was last moved or removed, at the latest

	leads    *lru.Cache[string, leadSettings] // by DID
	narrowed *sized.Cache[narrowing, source]
}

// current reads the state and brings the cache up to it. It holds no lock while
// it reads, so concurrent callers may load the same rows.
func (a *Authority) current(r store.Reader) (view, error) {
	if r.Tentative || r.Subject() != "" {
		return view{}, errors.New("the cache cannot be filled from an exclusive transaction, or from a person's part of the stops")
	}
	state, err := a.readState(r)
	if err != nil {
		return view{}, err
	}
	dir, have := a.cache.at(state.Generation)
	for have < state.Head {
		if have, err = a.loadStops(r, state, have); err != nil {
			return view{}, err
		}
	}
	a.cache.see(headOf(state))
	if dir == nil || dir.revision < state.Revision {
		if dir, err = a.loadDirectory(r, state.Revision); err != nil {
			return view{}, err
		}
		a.cache.setDirectory(dir)
		a.bells.ring(revision{})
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

// loadStops caches one page of the live stops after a number, wakes those whom
// they concern, and returns how far it reached.
func (a *Authority) loadStops(r store.Reader, state store.State, after uint64) (through uint64, err error) {
	compacted := a.compacted()
	stops, err := r.Stops(after, state.Head, compacted, syncPage)
	if err != nil {
		return 0, err
	}
	if through = state.Head; len(stops) == syncPage {
		through = stops[syncPage-1].Number
	}
	topics := map[any]bool{anyStop{}: true}
	for _, s := range a.cache.add(state.Generation, stops, through, compacted) {
		topics[stop.NameOf(s.Entry)] = true
		for audience := range strings.SplitSeq(s.Audiences, " ") {
			topics[stopAt(audience)] = true
		}
	}
	for topic := range topics {
		a.bells.ring(topic)
	}
	return through, nil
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
	if dir.movedMS, err = r.LastVerifierChange(a.Now().UnixMilli()); err != nil {
		return nil, err
	}
	// lru.New fails only for a size below one.
	dir.leads, _ = lru.New[string, leadSettings](cachedLeads)
	dir.narrowed = sized.New[narrowing, source](cachedNarrowings, cachedNarrowingBytes)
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
		dir.bearerSigner = signer(token.BearerType)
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
