package authority

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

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

// CodeTerms are what an authorization code stands for.
type CodeTerms struct {
	Mandate event.Mandate `json:"mandate"`
	// RedirectImplied says that the app left out its only redirect.
	RedirectImplied bool            `json:"redirect_implied,omitzero"`
	Challenge       string          `json:"challenge"`
	Provider        string          `json:"provider"`
	Claims          provider.Claims `json:"claims"`
	Name            string          `json:"name,omitzero"`
	Intent          string          `json:"intent,omitzero"`
}

// Serving returns the verifier at or above an RFC 8707 resource.
func (a *Authority) Serving(ctx context.Context, resource string) (store.Party, error) {
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return store.Party{}, err
	}
	name := v.verifiers.serving(resource)
	if name == HostVerifier {
		return store.Party{Name: name}, nil
	}
	verifier, err := a.Store.Read(ctx).PartyNamed(api.Verifier, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.InvalidTarget.Errorf("no verifier is enrolled at %.300q", resource).
			WithHint("check the server's address in the app; \"mandat verifier list\" shows an operator the enrolled ones")
	}
	return verifier, err
}

// CheckName refuses a name or an intent that a root could not have.
func (ask Ask) CheckName() error { return ask.name(new(token.Delegation)) }

// once reports whether a step is taken for the first time for a mandate.
func (a *Authority) once(tx *store.Tx, step, mandate string) (bool, error) {
	return tx.Use(stepID(step, mandate), a.Now().Add(ConsentLife+codeLife))
}

func stepID(step, mandate string) [16]byte {
	id := sha256.Sum256([]byte(step + " " + mandate))
	return [16]byte(id[:])
}

// WasAllowed reports whether a consent page has had an Allow in the last few minutes.
func (a *Authority) WasAllowed(ctx context.Context, mandate string) (bool, error) {
	return a.Store.Read(ctx).Used(stepID("allow", mandate))
}

// Allow records a person's mandate, and stores the hash of its code. A double click
// gives the one mandate a second code, since the app may be sent either.
func (a *Authority) Allow(ctx context.Context, person *provider.Identity, hash []byte, terms CodeTerms) error {
	text, err := json.Marshal(terms, json.Deterministic(true))
	if err != nil {
		return err
	}
	return a.act(ctx, Requester{}, func(tx *store.Tx, _ view, now time.Time) error {
		if err := a.Welcome(tx, person); err != nil {
			return err
		}
		if held, err := tx.CountCodes(person.Subject, now.UnixMilli()); err != nil {
			return err
		} else if held >= maxCodes {
			return api.LimitExceeded.Errorf("you have allowed %d sign-ins in the last few minutes", held).WithHint("wait five minutes, and try again")
		}
		code := store.Code{Hash: hash, Subject: person.Subject, Mandate: terms.Mandate.ID, Terms: text, ExpiresMS: now.Add(codeLife).UnixMilli()}
		switch first, err := a.once(tx, "allow", code.Mandate); {
		case err != nil:
			return err
		case first:
			if err := a.Record(tx, Requester{}, event.Event{Mandate: &terms.Mandate}); err != nil {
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
	CodeTerms
}

// FindCode looks up a code by its hash.
func (a *Authority) FindCode(ctx context.Context, hash []byte) (c Code, err error) {
	if c.row, err = a.Store.Read(ctx).Code(hash, a.Now().UnixMilli()); errors.Is(err, store.ErrNotFound) {
		return c, errNoCode()
	} else if err != nil {
		return c, err
	}
	return c, json.Unmarshal(c.row.Terms, &c.CodeTerms)
}

func errNoCode() error {
	return api.InvalidGrant.Errorf("the code is unknown, has expired or was withdrawn").WithHint(api.HintSignIn)
}

var errSpent = errors.New("an authorization code was used a second time")

// Redeem starts the tree that a code stands for, for an app that has proved all that
// the code is bound to. A second use ends that tree: one of the two users is a thief.
func (a *Authority) Redeem(ctx context.Context, by Requester, c Code, user *provider.User) (reply api.TokenReply, err error) {
	if c.row.Root == "" {
		if reply, err = a.redeem(ctx, by, c, user); !errors.Is(err, errSpent) {
			return reply, err
		}
		if c, err = a.FindCode(ctx, c.row.Hash); err != nil {
			return reply, err
		}
	}
	if c.row.Root == "" {
		return reply, api.InvalidGrant.Errorf("another code of this sign-in has been redeemed")
	}
	return reply, a.endReused(ctx, c.row.Root, errSpent)
}

func (a *Authority) redeem(ctx context.Context, by Requester, c Code, user *provider.User) (reply api.TokenReply, err error) {
	lead, err := a.Store.Read(ctx).Party(c.Mandate.Lead)
	if err != nil {
		return reply, err
	}
	if !a.Providers.SignsInFor(user.Provider, lead.Name) {
		return reply, errChanged()
	}
	s := SignIn{
		Lead: lead.Name, User: user, Ask: Ask{Name: c.Name, Intent: c.Intent},
		Mandate: c.Mandate.ID, Bearer: by.DID.IsZero(), Client: c.Mandate.Client,
	}
	allowed, err := token.ParseGrant(string(c.Mandate.Grant))
	if err := errors.Join(err, s.Ask.Grant.UnmarshalJSON(c.Mandate.Grant)); err != nil {
		return reply, err
	}
	// A request inherits what it leaves out, and the lead may have gained since the page was shown.
	offered, err := a.Offer(ctx, lead.Name, user, s.Ask)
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
		} else if !sameButForAttributes(now, lead) {
			return errChanged()
		}
		if first, err := a.once(tx, "redeem", c.Mandate.ID); err != nil || !first {
			return cmp.Or(err, errSpent)
		}
		if redeemed, err := tx.RedeemCode(c.row.Hash, root); err != nil || !redeemed {
			return cmp.Or(err, errSpent)
		}
		return nil
	}
	return a.RootForSignIn(ctx, by, s)
}

func errChanged() *api.Error {
	return api.InvalidGrant.Errorf("since the consent, the lead or the person's permissions have changed or been stopped").WithHint(api.HintSignIn)
}

func (a *Authority) forgetCodes(ctx context.Context) error {
	return a.Store.Control(ctx, func(tx *store.Tx) error { return tx.ForgetCodes(a.Now().UnixMilli()) })
}
