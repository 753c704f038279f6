package people

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// A command line's key gets a copy of a browser's sign-in. The person's yes alone does not
// do that, or a link with a stranger's key in it would: the key must also bring the code,
// which goes only to the computer that the browser is on.

// codeLife leaves time to paste a code into a terminal.
const codeLife = 5 * time.Minute

// keyCode is sealed for one key and one PKCE challenge. It is worth nothing once the
// browser's sign-in has ended.
type keyCode struct {
	Browser string `json:"browser"`
	Ends    int64  `json:"ends"`
}

func codeFor(key did.DID, challenge string) string {
	return "operator code " + key.String() + " " + challenge
}

// AllowKey returns the code by which a key may share a browser's sign-in.
func (p *People) AllowKey(browser string, key did.DID, challenge string) (string, error) {
	text, err := json.Marshal(keyCode{browser, p.a.Now().Add(codeLife).Unix()})
	return p.a.Vault.SealText(codeFor(key, challenge), text), err
}

// Login redeems such a code, on record.
func (p *People) Login(ctx context.Context, by authority.Requester, request api.OperatorCode) (stay api.OperatorStay, err error) {
	unfit := api.InvalidGrant.Errorf("the code is used, has expired, or is for another key or code_verifier").WithHint("sign in again")
	var code keyCode
	text, err := p.a.Vault.UnsealText(codeFor(by.DID, oauth2.S256ChallengeFromVerifier(request.Verifier)), request.Code)
	now := p.a.Now()
	if err != nil || json.Unmarshal(text, &code) != nil || now.Unix() > code.Ends {
		return stay, unfit
	}
	err = p.a.Act(ctx, by, func(tx *store.Tx) error {
		s, err := tx.PersonSignIn(code.Browser, now.UnixMilli())
		if errors.Is(err, store.ErrNotFound) {
			return unfit
		} else if err != nil {
			return err
		}
		// A key signs in once, however many codes a double click has made for it.
		if fresh, err := tx.Use(store.UseID(codeFor(by.DID, "")), now.Add(Life+time.Hour)); err != nil {
			return err
		} else if !fresh {
			return unfit
		}
		s.Holder, by.Person, by.SignIn = by.DID.String(), s.Subject, code.Browser
		operator, err := tx.PartyNamed(api.Person, s.Subject)
		if _, err := store.Found(err); err != nil { // without a role, the key is for their own agents
			return err
		}
		if err := tx.AddPersonSignIn(s, maxSignIns); err != nil {
			return err
		}
		stay = api.OperatorStay{Subject: s.Subject, Roles: authority.RolesOf(operator), Expires: store.Time(s.ExpiresMS)}
		return p.a.Record(tx, by, event.Event{Enrolment: &api.Enrolment{
			Kind: api.PersonKey, Name: s.Subject, DID: by.DID, Owner: operator.Owner, Roles: stay.Roles,
		}})
	})
	return stay, err
}

// Logout ends the sign-in of the key that asks.
func (p *People) Logout(ctx context.Context, by authority.Requester, _ api.None) (api.None, error) {
	if by.SignIn == "" {
		return api.None{}, api.InvalidRequest.Errorf("this key is enrolled, and not from a sign-in")
	}
	return api.None{}, p.a.Store.Control(ctx, func(tx *store.Tx) error { return tx.EndPersonSignIn(by.SignIn) })
}
