package authority

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/rotating"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// A bearer is the one exception to the first law: a signed-in host that holds no key
// gets a token that works without one, at one verifier that accepts that.

// reusePatience is how long the refusal of a reused token waits for its stop to be final.
const reusePatience = time.Second

// AcceptsBearer reports whether a verifier admits bearers now.
func (a *Authority) AcceptsBearer(verifier store.Party) bool {
	return a.Bearers && verifier.AcceptBearer
}

// checkBearerAudience refuses an audience that is not one verifier which accepts bearers.
func (a *Authority) checkBearerAudience(v view, audience []string) error {
	switch {
	case !a.Bearers:
		return api.InvalidGrant.Errorf("this authority gives no bearer tokens").
			WithHint("use \"mandat login\", or have an operator turn on sign_in.bearer")
	case len(audience) != 1:
		return api.InvalidGrant.Errorf("a bearer token is for exactly one verifier").WithHint("name its URL in resource")
	case !v.verifiers.forBearers[v.verifiers.canonical(audience[0])]:
		return api.InvalidGrant.Errorf("the verifier %q accepts no bearer tokens", audience[0]).
			WithHint("use \"mandat login\", or have an operator enrol it with --accept-bearer")
	}
	return nil
}

// issueBearer is issue for a link whose key was thrown away, and which nobody signed for.
func (a *Authority) issueBearer(ctx context.Context, n newborn, client string) (api.TokenReply, error) {
	n.by, n.bearer, n.ask.Grant = Requester{}, true, n.ask.Grant.WithDepth(0)
	var refreshToken string
	n.stored = func(tx *store.Tx, row store.Delegation) (err error) {
		refreshToken, err = rotating.First(tx, row, client)
		return err
	}
	reply, err := a.issue(ctx, n)
	if err == nil {
		reply.RefreshToken = refreshToken
	}
	return reply, err
}

// signBearer leaves the grant out, so that a token that leaks does not tell what it can do.
func (a *Authority) signBearer(v view, claims *token.Claims, granted grant.Grant) (string, error) {
	if err := a.checkBearerAudience(v, granted.Audience()); err != nil {
		return "", err
	}
	return a.signByHash(v.bearerSigner, claims, granted)
}

// OfBearer reports whether a text claims to be a bearer's access or refresh token.
func OfBearer(text string) bool {
	return strings.HasPrefix(text, rotating.Prefix) || token.LooksBearer(text)
}

// BearerLead returns the DID of the lead above a bearer's access or refresh token,
// or "" if the authority does not know that token.
func (a *Authority) BearerLead(ctx context.Context, text string) (string, error) {
	row, _, err := a.findBearer(ctx, text)
	_, err = store.Found(err)
	return row.Lead, err
}

// findBearer returns the delegation of a refresh token or of an unexpired access
// token, and its client_id. For any other text it returns store.ErrNotFound.
func (a *Authority) findBearer(ctx context.Context, text string) (row store.Delegation, client string, err error) {
	r := a.Store.Read(ctx)
	presented, err := rotating.Open(r, text)
	if errors.Is(err, store.ErrNotFound) {
		if t, unopened := a.Tokens.Unfetched.Open(ctx, text, a.Now()); unopened == nil && t.Bearer() {
			presented.Row, err = r.Bearer(t.ID())
		} else if api.Unavailable.Is(unopened) {
			err = unopened
		}
	}
	if err == nil {
		row, err = r.Delegation(presented.Row.Delegation)
	}
	return row, presented.Row.Client, err
}

// RefreshBearer signs a new token for a bearer's delegation, and replaces its refresh
// token. Whatever is over is invalid_grant, on which hosts sign in again.
func (a *Authority) RefreshBearer(ctx context.Context, refreshToken, client string, ask Ask) (reply api.TokenReply, err error) {
	r := a.Store.Read(ctx)
	var row store.Delegation
	presented, err := rotating.Open(r, refreshToken)
	if err == nil {
		row, err = r.Delegation(presented.Row.Delegation)
	}
	if errors.Is(err, store.ErrNotFound) || (err == nil && presented.Row.Client != client) {
		return reply, api.InvalidGrant.Errorf("the refresh token is unknown, or belongs to another client_id").WithHint(api.HintSignIn)
	} else if err != nil {
		return reply, err
	}
	d, err := fromRow(row)
	if err != nil {
		return reply, err
	}
	audience, marks := d.Grant.Audience(), d.Marks(d.Chain.Last().Ends)
	// What is over, or reused, is that first, whatever is asked.
	narrowed, wider := a.narrow(ctx, source{d.Grant, row.Grant}, sameHop, ask.ofHeld(d.Grant))
	d.Grant = narrowed.Grant
	err = a.act(ctx, Requester{}, func(tx *store.Tx, v view, now time.Time) error {
		if err := a.checkStop(marks, api.InvalidGrant); err != nil {
			return whyOver(tx.Reader, d.ID(), err)
		}
		next, err := presented.Rotate(tx, now)
		if err := cmp.Or(err, a.checkBearerAudience(v, audience), wider); err != nil {
			return err
		}
		reply, _, err = a.mint(tx.Reader, v, &d, now, api.InvalidGrant)
		reply.RefreshToken = next
		return err
	})
	if errors.Is(err, rotating.ErrReused) {
		err = a.EndReused(ctx, row.Parent, rotating.ErrReused)
	}
	if over, ok := errors.AsType[*api.Error](err); ok && (over.Reason == api.ReasonRevoked || over.Reason == api.ReasonExpired) {
		over.Hint = api.HintSignIn
	}
	if err != nil {
		return api.TokenReply{}, err
	}
	return reply, nil
}

// EndReused stops a sign-in whose refresh token or code two parties hold, and returns the
// refusal. Hanging up does not avert it.
func (a *Authority) EndReused(ctx context.Context, root string, cause error) error {
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedTimeout)
	defer cancel()
	landing, err := a.closeSignIn(lasting, root, cause.Error())
	if err != nil {
		return err
	}
	briefly, cancel := context.WithTimeout(ctx, reusePatience)
	defer cancel()
	_, _ = landing.wait(briefly) // it lands all the same, and the refusal promises nothing of it
	return api.InvalidGrant.Errorf("%v, so the sign-in has ended", cause).WithReason(api.ReasonRevoked)
}

// EndBearer is [Authority.End] for a bearer's token. To hold the token is enough, so
// client may be empty.
func (a *Authority) EndBearer(ctx context.Context, text, client string) error {
	row, issuedTo, err := a.findBearer(ctx, text)
	if found, err := store.Found(err); !found || a.StateOf(row) == api.Ended {
		return err
	}
	if client != "" && client != issuedTo {
		return api.InvalidGrant.Errorf("the token belongs to another client_id")
	}
	landing, err := a.closeSignIn(ctx, row.Parent, "its host signed out")
	if err == nil {
		_, err = landing.wait(ctx)
	}
	return err
}

// closeSignIn commits the stop of a sign-in's root.
func (a *Authority) closeSignIn(ctx context.Context, id, why string) (*landing, error) {
	root, err := a.Store.Read(ctx).Delegation(id)
	if err != nil {
		return nil, err
	}
	c := &closing{row: root, why: why}
	if c.Delegation, err = chainOf(root); err == nil {
		err = a.closeTogether(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return c.landing, nil
}

// errBearer refuses a bearer token where only a key's holder may act.
func errBearer() error {
	return api.InvalidRequest.Errorf("a bearer token is good only for calls at its own verifier").
		WithHint("sign in with \"mandat login\" for a delegation that is bound to a key")
}
