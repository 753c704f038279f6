package token

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/revocation"
)

// The bounds on an Opener's cache. A parsed token takes under three times the bytes of its text.
const (
	cachedTokens = 65536
	cachedBytes  = 96 << 20
	// cachedFor fits any token that the authority issues, on clocks that can
	// still agree on a proof. A forged one with a later end must not go on being
	// accepted from memory once its key is retired.
	cachedFor = Lifetime + 2*dpop.Window
)

// ErrExpired says that a token was good, but is too old.
var ErrExpired = errors.New("the token has expired")

// Token is an access token whose signature and chain have been checked. The
// proof and the stop have not. It is shared, and must not be changed.
type Token struct {
	Delegation
	Audience []string
	Expires  time.Time
	Compact  []byte // as it was sent
	Hash     string // what a proof's ath must be
	Marks    *stop.Chain
	// ByHash is set if the token has only the hash of its grant. Grant then allows
	// nothing, until [Grants.Complete] has filled it in.
	ByHash *GrantRef
	// Proofs spares the reading of the header that all of a holder's proofs have.
	Proofs *jws.Memo
}

// GrantRef is what a token says of a grant that is not in it.
type GrantRef struct {
	Hash, Scope string
	Audience    []string
}

// IsFor reports whether a URL is among the token's audiences.
func (t *Token) IsFor(audience string) bool { return slices.Contains(t.Audience, audience) }

// ErrUnknownKey says that the issuer does not publish a key.
var ErrUnknownKey = errors.New("the signing key is not one of the issuer's")

// KeyFunc finds one of the issuer's signing keys.
type KeyFunc func(ctx context.Context, keyID string) (ed25519.PublicKey, error)

// Opener checks one issuer's tokens and remembers the good ones, so that a
// token costs one signature in its life. It is safe for concurrent use.
type Opener struct {
	issuer string
	key    KeyFunc
	tokens *lru.Cache[tail, *Token]
	held   atomic.Int64 // the bytes of the tokens' text
}

// NewOpener returns an Opener for the issuer's tokens.
func NewOpener(issuer string, key KeyFunc) *Opener {
	o := &Opener{issuer: issuer, key: key}
	// Making a cache fails only for a size below one.
	o.tokens, _ = lru.NewWithEvict(cachedTokens, func(_ tail, t *Token) { o.held.Add(-int64(len(t.Compact))) })
	return o
}

// Issuer returns the URL of the authority whose tokens these are.
func (o *Opener) Issuer() string { return o.issuer }

// Open returns the token if the issuer signed it and it is valid now. With
// ErrExpired it returns the token too, so that the refusal can be attributed.
func (o *Opener) Open(ctx context.Context, compact string, now time.Time) (*Token, error) {
	t, known := o.tokens.Peek(tailOf(compact))
	if known = known && string(t.Compact) == compact; !known {
		var err error
		if t, err = o.verify(ctx, compact); err != nil {
			return nil, err
		}
	}
	if !now.Before(t.Expires) {
		return t, ErrExpired
	}
	if !known && t.Expires.Sub(now) <= cachedFor {
		o.remember(t, now)
	}
	return t, nil
}

// tail is the end of a token's signature. It is the cache's key, since hashing
// a whole token is slow.
type tail [24]byte

func tailOf[T string | []byte](compact T) (end tail) {
	copy(end[:], compact[max(len(compact)-len(end), 0):])
	return end
}

// remember also forgets the oldest tokens while they are expired or take too
// much room, so that memory follows the load.
func (o *Opener) remember(t *Token, now time.Time) {
	if known, _ := o.tokens.ContainsOrAdd(tailOf(t.Compact), t); !known {
		o.held.Add(int64(len(t.Compact)))
	}
	for {
		key, oldest, found := o.tokens.GetOldest()
		if !found || (now.Before(oldest.Expires) && o.held.Load() <= cachedBytes) {
			return
		}
		o.tokens.Remove(key)
	}
}

func (o *Opener) verify(ctx context.Context, compact string) (*Token, error) {
	signed, err := jws.Parse(compact, MaxBytes)
	if err != nil {
		return nil, err
	}
	bearer := signed.HasType(BearerType)
	if !bearer && !signed.HasType(Type) {
		return nil, fmt.Errorf("its typ is %.40q, not %s", signed.Header.Type, Type)
	}
	key, err := o.key(ctx, signed.Header.KeyID)
	if err != nil {
		return nil, err
	}
	var claims Claims
	if err := signed.Verify(key, &claims); err != nil {
		return nil, err
	}
	if claims.Issuer != o.issuer {
		return nil, fmt.Errorf("the token's issuer is not %s", o.issuer)
	}
	delegation, byHash, err := claims.delegation()
	if err != nil {
		return nil, err
	}
	if bearer != delegation.Bearer() {
		return nil, errors.New("the typ and the last link differ on whether the token is a bearer")
	}
	marks := delegation.Marks(claims.Expires)
	marks.Mark(revocation.SigningKey, signed.Header.KeyID, 0)
	text := []byte(compact) // a copy, since compact may be part of a much larger request
	return &Token{delegation, claims.Audience, claims.Expires.Time(), text, dpop.Hash(text), marks, byHash, new(jws.Memo)}, nil
}

// delegation checks that the claims agree with each other.
func (c *Claims) delegation() (Delegation, *GrantRef, error) {
	if err := checkChain(c); err != nil {
		return Delegation{}, nil, err
	}
	holder, err := did.Parse(c.ClientID)
	if err != nil {
		return Delegation{}, nil, fmt.Errorf("client_id: %w", err)
	}
	last := c.Chain.Last()
	if last.Agent != c.ClientID || (!last.Bearer && c.Confirmation.Thumbprint != holder.Thumbprint()) {
		return Delegation{}, nil, errors.New("client_id, cnf and the last link name different keys")
	}
	if len(c.Details) != 1 || c.Details[0].Type != DetailsType {
		return Delegation{}, nil, errors.New("authorization_details is not one entry of type " + DetailsType)
	}
	if last.Bearer {
		if err := c.checkBearer(); err != nil {
			return Delegation{}, nil, err
		}
	}
	details := c.Details[0]
	d := Delegation{
		Generation: c.Generation, Subject: c.Subject, Holder: holder, Chain: c.Chain,
		Name: details.Name, Intent: details.Intent, Supervised: c.Supervised,
	}
	if hash := details.GrantHash(); hash != "" {
		return d, &GrantRef{hash, c.Scope, c.GrantAudience}, nil
	}
	granted := readGranted(string(details.Grant))
	d.Grant = granted.Grant
	return d, nil, granted.agrees(c.Scope, c.Supervised)
}

// PeekInsecure reads a token's claims without checking anything. It is for a
// token's own holder, for display, and for hints that grant nothing.
func PeekInsecure(compact string) (Claims, error) {
	signed, err := jws.Parse(compact, MaxBytes)
	if err != nil {
		return Claims{}, err
	}
	var claims Claims
	if err := signed.DecodeInsecure(&claims); err != nil {
		return Claims{}, err
	}
	if len(claims.Chain) == 0 || len(claims.Details) != 1 {
		return Claims{}, errors.New("not a Mandat token: it lacks a chain or a grant")
	}
	return claims, nil
}
