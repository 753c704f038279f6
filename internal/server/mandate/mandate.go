// Package mandate keeps what people allow apps on the consent page, from the Allow
// until the app redeems its authorization code for a tree.
package mandate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// ConsentLife is how long a consent page may be answered.
	ConsentLife = 15 * time.Minute
	// codeLife leaves time to paste a code into a terminal.
	codeLife = 5 * time.Minute
	// maxCodes bounds one person's codes, redeemed or not, and so their entries in the record.
	maxCodes = 64
)

// Keeper has no state of its own.
type Keeper struct{ a *authority.Authority }

// On returns the keeper of an authority's mandates.
func On(a *authority.Authority) Keeper { return Keeper{a} }

// Terms are what an authorization code stands for.
type Terms struct {
	Mandate event.Mandate `json:"mandate"`
	// RedirectImplied says that the app left out its only redirect.
	RedirectImplied bool            `json:"redirect_implied,omitzero"`
	Challenge       string          `json:"challenge"`
	Provider        string          `json:"provider"`
	Claims          provider.Claims `json:"claims"`
	Name            string          `json:"name,omitzero"`
	Intent          string          `json:"intent,omitzero"`
}

// once reports whether a step is taken for the first time for a mandate.
func (k Keeper) once(tx *store.Tx, step, mandate string) (bool, error) {
	return tx.Use(store.UseID(step+" "+mandate), k.a.Now().Add(ConsentLife+codeLife))
}

// WasAllowed reports whether a consent page has had an Allow in the last few minutes.
func (k Keeper) WasAllowed(ctx context.Context, mandate string) (bool, error) {
	return k.a.Store.Read(ctx).Used(store.UseID("allow " + mandate))
}

// Allow records a person's mandate, and stores the hash of its code. A double click
// gives the one mandate a second code, since the app may be sent either.
func (k Keeper) Allow(ctx context.Context, person *provider.Identity, hash []byte, terms Terms) error {
	text, err := json.Marshal(terms, json.Deterministic(true))
	if err != nil {
		return err
	}
	return k.a.Act(ctx, authority.Requester{}, func(tx *store.Tx) error {
		now := k.a.Now()
		if err := k.a.Welcome(tx, person); err != nil {
			return err
		}
		if held, err := tx.CountCodes(person.Subject, now.UnixMilli()); err != nil {
			return err
		} else if held >= maxCodes {
			return api.LimitExceeded.Errorf("you have allowed %d sign-ins in the last few minutes", held).WithHint("wait five minutes, and try again")
		}
		code := store.Code{Hash: hash, Subject: person.Subject, Mandate: terms.Mandate.ID, Terms: text, ExpiresMS: now.Add(codeLife).UnixMilli()}
		switch first, err := k.once(tx, "allow", code.Mandate); {
		case err != nil:
			return err
		case first:
			if err := k.a.Record(tx, authority.Requester{}, event.Event{Mandate: &terms.Mandate}); err != nil {
				return err
			}
			return tx.AddCode(code)
		}
		earlier, err := tx.CodeOf(code.Subject, code.Mandate, now.UnixMilli())
		if found, err := store.Found(err); err != nil {
			return err
		} else if !found || earlier.Root != "" || !bytes.Equal(earlier.Terms, text) {
			return api.Conflict.Errorf("this page has been answered already")
		}
		code.ExpiresMS = earlier.ExpiresMS
		return tx.AddCode(code)
	})
}

// A Code is an authorization code that has not expired.
type Code struct {
	row store.Code
	Terms
}

// FindCode looks up a code by its hash.
func (k Keeper) FindCode(ctx context.Context, hash []byte) (c Code, err error) {
	if c.row, err = k.a.Store.Read(ctx).Code(hash, k.a.Now().UnixMilli()); errors.Is(err, store.ErrNotFound) {
		return c, errNoCode()
	} else if err != nil {
		return c, err
	}
	return c, json.Unmarshal(c.row.Terms, &c.Terms)
}

func errNoCode() error {
	return api.InvalidGrant.Errorf("the code is unknown, has expired or was withdrawn").WithHint(api.HintSignIn)
}

var errSpent = errors.New("an authorization code was used a second time")

// Redeem starts the tree that a code stands for, for an app that has proved all that
// the code is bound to. A second use ends that tree: one of the two users is a thief.
func (k Keeper) Redeem(ctx context.Context, by authority.Requester, c Code, user *provider.User) (reply api.TokenReply, err error) {
	if c.row.Root == "" {
		if reply, err = k.redeem(ctx, by, c, user); !errors.Is(err, errSpent) {
			return reply, err
		}
		if c, err = k.FindCode(ctx, c.row.Hash); err != nil {
			return reply, err
		}
	}
	if c.row.Root == "" {
		return reply, api.InvalidGrant.Errorf("another code of this sign-in has been redeemed")
	}
	return reply, k.a.EndReused(ctx, c.row.Root, errSpent)
}

func (k Keeper) redeem(ctx context.Context, by authority.Requester, c Code, user *provider.User) (reply api.TokenReply, err error) {
	lead, err := k.a.Store.Read(ctx).Party(c.Mandate.Lead)
	if err != nil {
		return reply, err
	}
	if !k.a.Providers.SignsInFor(user.Provider, lead.Name) {
		return reply, errChanged()
	}
	s := authority.SignIn{
		Lead: lead.Name, User: user, Ask: authority.Ask{Name: c.Name, Intent: c.Intent},
		Mandate: c.Mandate.ID, Bearer: by.DID.IsZero(), Client: c.Mandate.Client,
	}
	allowed, err := token.ParseGrant(string(c.Mandate.Grant))
	if err := errors.Join(err, s.Ask.Grant.UnmarshalJSON(c.Mandate.Grant)); err != nil {
		return reply, err
	}
	// A request inherits what it leaves out, and the lead may have gained since the page was shown.
	offered, err := k.a.Offer(ctx, lead.Name, user, s.Ask)
	if refusal, ok := errors.AsType[*api.Error](err); ok && !api.Unavailable.Is(err) {
		return reply, errChanged().WithReason(refusal.Reason)
	} else if err != nil {
		return reply, err
	}
	if offered.Within(allowed) != nil {
		return reply, errChanged()
	}
	s.Redeem = func(tx *store.Tx, root string) error {
		if now, err := tx.PartyNamed(api.Lead, lead.Name); err != nil {
			return err
		} else if !now.SameButForAttributes(lead) {
			return errChanged()
		}
		if first, err := k.once(tx, "redeem", c.Mandate.ID); err != nil || !first {
			return cmp.Or(err, errSpent)
		}
		if redeemed, err := tx.RedeemCode(c.row.Hash, root); err != nil || !redeemed {
			return cmp.Or(err, errSpent)
		}
		return nil
	}
	return k.a.RootForSignIn(ctx, by, s)
}

func errChanged() *api.Error {
	return api.InvalidGrant.Errorf("since the consent, the lead or the person's permissions have changed or been stopped").WithHint(api.HintSignIn)
}
