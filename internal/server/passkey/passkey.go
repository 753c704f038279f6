// Package passkey keeps people's passkeys, and checks what they sign.
//
// A challenge is the hash of a statement, which the authority makes once for the browser and
// again, from what was sent, when the signature arrives. So it stores nothing in between, and any replica will do.
package passkey

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/webauthn"
)

const (
	// challengeLife is how long someone has to find their passkey.
	challengeLife = 5 * time.Minute
	// clockSkew is allowed between the replica that made a challenge and the one that takes it.
	clockSkew = time.Minute
)

// Keeper has no state of its own.
type Keeper struct{ a *authority.Authority }

// On returns the keeper of an authority's passkeys.
func On(a *authority.Authority) Keeper { return Keeper{a} }

// Page is where people manage their passkeys.
func (k Keeper) Page() string { return k.a.Issuer + api.ConsolePath + "/passkeys" }

// Site refuses an authority whose URL can have no passkeys.
func (k Keeper) Site() (webauthn.Site, error) {
	site, err := webauthn.SiteOf(k.a.Issuer)
	if err != nil {
		return site, api.InvalidRequest.Errorf("%v", err).WithHint("Whoever runs the authority sets that with \"mandat serve --url\".")
	}
	return site, nil
}

// Of returns the passkeys with which a party can sign. Those from an earlier URL of the authority's cannot.
func (k Keeper) Of(r store.Reader, did string) ([]store.Passkey, error) {
	keys, err := r.PasskeysOf(did)
	return slices.DeleteFunc(keys, func(key store.Passkey) bool { return key.Issuer != k.a.Issuer }), err
}

// Own returns the passkeys of whoever is signed in to a browser.
func (k Keeper) Own(ctx context.Context, by authority.Requester) ([]store.Passkey, error) {
	if by.DID.IsZero() { // a person who has needed no party yet
		return nil, nil
	}
	return k.Of(k.a.Store.Read(ctx), by.DID.String())
}

// Prompt is what a browser needs to sign a statement, or to make a passkey.
type Prompt struct {
	Challenge   string    `json:"challenge"`
	Time        time.Time `json:"time"`
	Site        string    `json:"site"`
	Credentials []string  `json:"credentials"`
	Millis      int64     `json:"millis"`
	// Optional says that the form may also be sent unsigned.
	Optional bool `json:"optional,omitzero"`
	// New is set if a passkey is to be made.
	New *Account `json:"new,omitzero"`
}

func (k Keeper) newPrompt(keys []store.Passkey) (*Prompt, error) {
	site, err := k.Site()
	p := &Prompt{Time: store.Time(k.a.Now().UnixMilli()), Site: site.ID, Millis: challengeLife.Milliseconds()}
	for _, key := range keys {
		p.Credentials = append(p.Credentials, key.Credential)
	}
	return p, err
}

// Ask returns the prompt for a statement, for one of an owner's passkeys to sign.
func (k Keeper) Ask(keys []store.Passkey, s event.Statement) (*Prompt, error) {
	p, err := k.newPrompt(keys)
	if err != nil {
		return nil, err
	}
	signed, err := k.state(keys[0].Owner, p.Time, s)
	p.Challenge = signed.Challenge
	return p, err
}

// state completes a statement, and returns its signature as far as that needs no passkey.
func (k Keeper) state(owner store.Party, at time.Time, s event.Statement) (signed event.Signature, err error) {
	s.Issuer, s.Time, s.Approver, s.DID = k.a.Issuer, at.UTC(), owner.Name, owner.DID
	if signed.Statement, err = json.Marshal(s); err == nil {
		signed.Challenge, err = event.Challenge(signed.Statement)
	}
	return signed, err
}

func (k Keeper) expired(made time.Time) bool {
	age := k.a.Now().Sub(made)
	return age > challengeLife+clockSkew || age < -clockSkew
}

func errUnsigned(format string, args ...any) error {
	return api.InvalidRequest.Errorf("nothing was done: "+format, args...).WithHint("Try again.")
}

// MustSign refuses a form that came unsigned from someone who has a passkey.
func MustSign() error {
	return api.InvalidRequest.Errorf("nothing was done: you have a passkey, and it must sign this").
		WithHint("That needs JavaScript. If you have lost it, an admin can run \"mandat passkey remove\".")
}

// check returns an assertion as the record keeps it, if one of these passkeys has just signed the statement.
func (k Keeper) check(keys []store.Passkey, s event.Statement, a *api.Assertion) (*event.Signature, error) {
	site, err := k.Site()
	i := slices.IndexFunc(keys, func(key store.Passkey) bool { return a != nil && key.Credential == a.Credential })
	switch {
	case err != nil:
		return nil, err
	case a == nil:
		return nil, MustSign()
	case i < 0:
		return nil, errUnsigned("that passkey is not yours, or was removed")
	case k.expired(a.Time):
		return nil, errUnsigned("the signature is more than %d minutes old", int(challengeLife.Minutes()))
	}
	signed, err := k.state(keys[i].Owner, a.Time, s)
	if err != nil {
		return nil, err
	}
	signed.Passkey, signed.PublicKey = keys[i].ID, keys[i].PublicKey
	signed.ClientData, signed.AuthenticatorData, signed.Signature = a.ClientData, a.AuthenticatorData, a.Signature
	if err := site.Verify(&signed); errors.Is(err, webauthn.ErrOtherChallenge) {
		return nil, api.Conflict.Errorf("nothing was done: what your passkey signed is not what was sent, or has changed since").WithHint("Look at it again.")
	} else if err != nil {
		return nil, errUnsigned("the passkey's signature does not hold: %v", err)
	}
	return &signed, nil
}

// Take returns an assertion as the record keeps it, if one of these passkeys has just
// signed the statement. It uses the statement up.
func (k Keeper) Take(tx *store.Tx, keys []store.Passkey, s event.Statement, a *api.Assertion) (*event.Signature, error) {
	signed, err := k.check(keys, s, a)
	if err != nil {
		return nil, err
	}
	fresh, err := tx.Use(store.UseID("statement "+signed.Challenge), a.Time.Add(challengeLife+2*clockSkew))
	if err == nil && !fresh {
		err = errUnsigned("that signature was used before")
	}
	return signed, err
}
