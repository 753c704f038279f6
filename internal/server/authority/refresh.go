package authority

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

// refreshPrefix carries the format's version, and lets scanners spot a leak.
const refreshPrefix = "mrt1_"

func newRefreshToken(delegation string) (text string, hash []byte) {
	text = refreshPrefix + rand.Text() + "_" + delegation
	sum := sha256.Sum256([]byte(text))
	return text, sum[:]
}

// newRefreshToken returns a further token for a durable delegation. It is signed and
// not stored, so that no number of resumes fills a table or displaces an earlier token.
func (d *durable) newRefreshToken() string { return d.refreshToken(rand.Text()) }

func (d *durable) refreshToken(nonce string) string {
	mac := hmac.New(sha256.New, d.secret)
	mac.Write([]byte(nonce))
	return refreshPrefix + nonce + "-" + hex.EncodeToString(mac.Sum(nil)) + "_" + d.ID()
}

// refreshed finds a refresh token's row, or returns store.ErrNotFound.
func refreshed(r store.Reader, text string) (store.Delegation, error) {
	secret, id, _ := strings.Cut(strings.TrimPrefix(text, refreshPrefix), "_")
	if !api.DelegationID.Matches(id) {
		return store.Delegation{}, store.ErrNotFound
	}
	row, err := r.Delegation(id)
	if err != nil {
		return store.Delegation{}, err
	}
	sum := sha256.Sum256([]byte(text))
	got, want := sum[:], row.RefreshHash
	if nonce, _, further := strings.Cut(secret, "-"); further {
		d, err := findDurable(r, row.Agent)
		if err != nil {
			return store.Delegation{}, err
		}
		got, want = []byte(text), []byte(d.refreshToken(nonce))
	}
	if subtle.ConstantTimeCompare(got, want) != 1 {
		return store.Delegation{}, store.ErrNotFound
	}
	return row, nil
}

// onceSigned is refreshed for an access token under any key that the authority
// has had: a delegation outlives the keys of its tokens. That key may have
// leaked, so the token only names the row.
func (a *Authority) onceSigned(r store.Reader, text string) (store.Delegation, error) {
	signed, err := jws.ParseAs(token.Type, text, token.MaxBytes)
	if err != nil {
		return store.Delegation{}, store.ErrNotFound
	}
	key, published := a.cache.latest().publicKeys[signed.Header.KeyID]
	if !published {
		all, err := r.AllKeys()
		i := slices.IndexFunc(all, func(key store.Key) bool { return key.ID == signed.Header.KeyID })
		if i < 0 {
			return store.Delegation{}, cmp.Or(err, store.ErrNotFound)
		}
		key = all[i].Public
	}
	var claims token.Claims
	if signed.Verify(key, &claims) != nil || len(claims.Chain) == 0 {
		return store.Delegation{}, store.ErrNotFound
	}
	return r.Delegation(claims.Chain.Last().ID)
}

// chainOf reads as much of a row as a stop can name.
func chainOf(row store.Delegation) (token.Delegation, error) {
	d := token.Delegation{Generation: row.Generation, Subject: row.Subject, Name: row.Name, Intent: row.Intent, Supervised: row.Supervised}
	if err := json.Unmarshal([]byte(row.Chain), &d.Chain); err != nil || len(d.Chain) == 0 {
		return d, fmt.Errorf("the chain of delegation %s is damaged", row.ID)
	}
	return d, nil
}

func fromRow(row store.Delegation) (token.Delegation, error) {
	d, err := chainOf(row)
	if err != nil {
		return d, err
	}
	if d.Holder, err = did.Parse(row.Agent); err != nil {
		return d, err
	}
	d.Grant, err = token.ParseGrant(row.Grant)
	return d, err
}

// Refresh signs a new token for the caller's delegation. What ask narrows holds
// for that token alone.
func (a *Authority) Refresh(ctx context.Context, by Requester, refreshToken string, ask Ask) (reply api.TokenReply, err error) {
	row, err := refreshed(a.Store.Read(ctx), refreshToken)
	if errors.Is(err, store.ErrNotFound) || (err == nil && row.Agent != by.DID.String()) {
		return reply, api.InvalidGrant.Errorf("the refresh token is unknown, or belongs to another key").
			WithHint("ask the parent to delegate again")
	}
	if err != nil {
		return reply, err
	}
	d, err := fromRow(row)
	if err != nil {
		return reply, err
	}
	if ask.ByApp {
		ask = ask.ofHeld(d.Grant)
	}
	narrowed, err := a.narrow(ctx, source{d.Grant, row.Grant}, sameHop, ask)
	if err != nil {
		return reply, err
	}
	d.Grant = narrowed.Grant
	marks := d.Marks(d.Chain.Last().Ends)
	var over error
	err = a.signTogether(ctx, by, signing{
		footing: store.Footing{Root: d.Chain[0].ID}, grantBytes: len(narrowed.key),
		sign: func(r store.Reader, v view, now time.Time) (_ *birth, err error) {
			if over = a.checkStop(marks, api.InvalidGrant); over != nil {
				return nil, over
			}
			reply, _, err = a.mint(r, v, &d, now, api.InvalidGrant)
			return nil, err
		},
	})
	if over != nil {
		err = whyOver(a.Store.Read(ctx), d.ID(), over)
	}
	if err != nil {
		return api.TokenReply{}, err
	}
	reply.RefreshToken = refreshToken
	return reply, nil
}

// whyOver still says "revoked" after a stopped delegation's end, when its entry
// is forgotten: a holder may replace one that expired, but not one that was stopped.
func whyOver(r store.Reader, id string, refusal error) error {
	row, err := r.Delegation(id)
	if err == nil && row.Stop != 0 {
		return errRevoked(api.InvalidGrant)
	}
	return cmp.Or(err, refusal)
}

// Active reports whether a token may be used now at the calling verifier.
func (a *Authority) Active(ctx context.Context, by Requester, compact string) (active bool, err error) {
	verifier, err := a.Verifier(ctx, by)
	if err != nil {
		return false, err
	}
	if err := a.Store.Shared(ctx, by.spend); err != nil {
		return false, err
	}
	t, err := a.Tokens.Unfetched.Open(ctx, compact, a.Now())
	if api.Unavailable.Is(err) {
		return false, err
	}
	return err == nil && t.IsFor(verifier.Audience) && (!t.Bearer() || a.AcceptsBearer(verifier)) && a.cache.check(t.Marks) == nil, nil
}
