// Package holder is a delegation from its holder's side: the latest token, its
// renewal, and the transport that signs calls with it. Agents and tools that
// call onward share it.
package holder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// Timeout bounds a request for a token.
	Timeout = 30 * time.Second
	// While the old token still works, a renewal gets little time, and after a
	// failure the next one waits, so that an outage does not slow tool calls.
	earlyTimeout = 2 * time.Second
	earlyPause   = 5 * time.Second
)

// Holding is a delegation with its latest token. It is replaced, never changed.
// Its times are on the local clock, which need not agree with the authority's.
type Holding struct {
	ID           string
	RefreshToken string

	Token    string
	Claims   token.Claims
	RenewAt  time.Time
	Expires  time.Time
	Ends     time.Time
	Lifetime time.Duration // from the first token to the delegation's end

	hash      string
	audiences []audience.URL
}

// Request asks the token endpoint.
func Request(ctx context.Context, c *client.Client, form url.Values) (*Holding, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	asked := time.Now()
	reply, err := c.Token(ctx, form)
	if err != nil {
		return nil, err
	}
	return New(reply, asked)
}

// New takes in the reply to a request that was sent at a time.
func New(reply api.TokenReply, asked time.Time) (*Holding, error) {
	claims, err := token.PeekInsecure(reply.AccessToken)
	if err != nil {
		return nil, fmt.Errorf("the authority's token: %w", err)
	}
	valid := claims.Expires.Time().Sub(claims.IssuedAt.Time())
	left := claims.Chain.Last().Ends.Time().Sub(claims.IssuedAt.Time())
	held := &Holding{
		ID: reply.Delegation, RefreshToken: reply.RefreshToken,
		Token: reply.AccessToken, hash: dpop.Hash([]byte(reply.AccessToken)), Claims: claims,
		RenewAt: asked.Add(valid * 4 / 5), Expires: asked.Add(valid), Ends: asked.Add(left), Lifetime: left,
	}
	if valid == left { // no later token would last longer
		held.RenewAt = held.Expires
	}
	for _, text := range claims.Audience {
		if u, err := audience.Parse(text); err == nil {
			held.audiences = append(held.audiences, u)
		}
	}
	return held, nil
}

// Wall drops the monotonic reading, which stands still while a machine sleeps.
func Wall() time.Time { return time.Now().Round(0) }

// Fresh reports whether the token needs no renewal yet.
func (h *Holding) Fresh() bool { return Wall().Before(h.RenewAt) }

// Renewed returns h with a new token or, while the authority gives no answer and
// the old one still works, with that.
func (h *Holding) Renewed(ctx context.Context, c *client.Client) (*Holding, error) {
	if Wall().Before(h.Expires) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, earlyTimeout)
		defer cancel()
	}
	next, err := Request(ctx, c, url.Values{"grant_type": {api.GrantRefreshToken}, "refresh_token": {h.RefreshToken}})
	if err == nil {
		next.Lifetime = max(next.Lifetime, h.Lifetime)
		return next, nil
	}
	if _, refused := Refusal(err); refused || !Wall().Before(h.Expires) {
		return nil, err
	}
	next = new(*h)
	next.RenewAt = Wall().Add(min(earlyPause, time.Until(h.Expires)))
	return next, nil
}

// Without returns h as due for renewal if it still has a token that was refused.
func (h *Holding) Without(refused *Holding) *Holding {
	if h.Token == refused.Token {
		h = new(*h)
		h.RenewAt, h.Expires = time.Time{}, time.Time{}
	}
	return h
}

// Refusal returns the no that err holds. Any other error means that no answer was had.
func Refusal(err error) (*api.Error, bool) {
	e, ok := errors.AsType[*api.Error](err)
	return e, ok && e.Status < http.StatusInternalServerError
}
