package authority

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Appoint gives a person who signs in exactly these roles, on record. It needs an Exclusive transaction.
func (a *Authority) Appoint(tx *store.Tx, subject, name string, roles []api.Role) error {
	old, err := tx.PartyNamed(api.Person, subject)
	known, err := store.Found(err)
	if err != nil || old.Roles == JoinRoles(roles) {
		return err
	}
	if CheckText(api.InvalidRequest, "the name", name, maxNoteBytes) != nil {
		name = ""
	}
	m := &amendment{a: a, tx: tx}
	p := store.Party{DID: old.DID, Kind: api.Person, Name: subject, Owner: cmp.Or(name, old.Owner), Roles: JoinRoles(roles)}
	if known {
		return m.replace(old, p)
	}
	p.DID = did.NewKey().DID().String()
	return m.create(&p)
}

// SignedIn refuses a person whose sign-in has been ended. Its age was checked when the request came.
func SignedIn(r store.Reader, by Requester) error {
	s, err := r.PersonSignIn(by.SignIn, 0)
	if errors.Is(err, store.ErrNotFound) || (err == nil && s.Subject != by.Person) {
		return api.AccessDenied.Errorf("%s is not signed in", by.Person).WithHint("sign in again")
	}
	return err
}

// signedInOperator returns the party of a person who is signed in, and has a role.
func signedInOperator(r store.Reader, by Requester) (p store.Party, err error) {
	if err := SignedIn(r, by); err != nil {
		return p, err
	}
	if p, err = r.PartyNamed(api.Person, by.Person); errors.Is(err, store.ErrNotFound) || (err == nil && p.Roles == "") {
		return p, api.AccessDenied.Errorf("that is for operators, and %s is not signed in as an operator", by.Person).
			WithHint("roles come from your groups at the provider: if those have changed, sign in again")
	}
	return p, err
}

// keepKeysApart refuses a signed-in admin any change to an operator's key. Such a key would
// outlast their account, and the keys for emergencies must be safe from the provider.
func keepKeysApart(by Requester, kind api.PartyKind) error {
	if by.Person == "" || kind != api.Operator {
		return nil
	}
	return api.AccessDenied.Errorf("%s signed in through a provider, and so cannot add, change or remove an operator's key", by.Person).
		WithHint("use an admin's key file, or give roles by group under the provider's operators in the authority's --config file")
}

// Identify returns nil for claims that today's settings refuse, or take for someone else's.
func (a *Authority) Identify(v store.Vouched) *provider.Identity {
	var claims provider.Claims
	if json.Unmarshal([]byte(v.Claims), &claims) != nil || !a.Providers.SignsIn(v.Provider) {
		return nil
	}
	if id, err := a.Providers.Identify(v.Provider, claims); err == nil && id.Subject == v.Subject {
		return id
	}
	return nil
}

// SignedInParty returns the party of a person whose sign-in has not been ended. It has no
// DID if they have needed none so far.
func SignedInParty(r store.Reader, by Requester) (store.Party, error) {
	if err := SignedIn(r, by); err != nil {
		return store.Party{}, err
	}
	p, err := r.PartyNamed(api.Person, by.Person)
	if errors.Is(err, store.ErrNotFound) {
		return store.Party{Kind: api.Person, Name: by.Person}, nil
	}
	return p, err
}

// PartyOf returns the party under which someone answers. A person who has none gets one
// without roles, on record. A stop of their subject removes it, and all that it approved.
func (a *Authority) PartyOf(ctx context.Context, by Requester) (p store.Party, err error) {
	if by.Person == "" {
		return enrolledOperator(a.Store.Read(ctx), by)
	}
	if p, err = SignedInParty(a.Store.Read(ctx), by); err != nil || p.DID != "" {
		return p, err
	}
	err = a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if p, err = SignedInParty(tx.Reader, by); err != nil || p.DID != "" {
			return err
		}
		// Someone who has since signed in under another subject has no claims under this one.
		person, err := tx.Person(by.Person)
		if _, err := store.Found(err); err != nil {
			return err
		}
		id := a.Identify(person.Vouched)
		if id == nil {
			return api.AccessDenied.Errorf("%s is no longer your subject", by.Person).WithHint("sign in again")
		}
		if p.DID = did.NewKey().DID().String(); CheckText(api.InvalidRequest, "the name", id.Name(), maxNoteBytes) == nil {
			p.Owner = id.Name()
		}
		return (&amendment{a: a, tx: tx}).create(&p)
	})
	return p, err
}
