// Package people keeps who is signed in through a provider, and which of them are operators.
//
// A person with a role is one party of the kind "person", whose key is thrown away. All
// their browsers and command lines act as that party, and so count once in an approval.
package people

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// Life is how long a sign-in lasts, and so how stale the groups of someone who acts can be.
	Life = 8 * time.Hour
	// maxSignIns counts one person's browsers and command lines.
	maxSignIns     = 20
	maxClaimsBytes = 64 << 10
)

// People is safe for concurrent use.
type People struct{ a *authority.Authority }

// New brings everyone's roles in line with the settings. Its upkeep runs until the authority is closed.
func New(ctx context.Context, a *authority.Authority) (*People, error) {
	p, reviewed := &People{a}, a.Now()
	if err := p.reviewRoles(ctx, time.Time{}); err != nil {
		return nil, err
	}
	a.Every(time.Minute, "forget people's sign-ins", func(ctx context.Context) error {
		now := a.Now()
		return a.Store.Control(ctx, func(tx *store.Tx) error { return tx.ForgetPersons(now.UnixMilli(), now.Add(-Life).UnixMilli()) })
	})
	// A replica with earlier settings may since have given a role, or withheld one.
	a.Every(time.Second, "review people's roles", func(ctx context.Context) error {
		now := a.Now()
		if now.Sub(reviewed).Abs() < reviewEvery {
			return nil
		}
		inForce, err := a.SettingsInForce(a.Store.Read(ctx))
		if inForce {
			err = p.reviewRoles(ctx, reviewed.Add(-reviewEvery)) // the overlap is for slow sign-ins and other clocks
		}
		if err == nil {
			reviewed = now
		}
		return err
	})
	return p, nil
}

// Begin signs a holder in as someone whom a provider has just vouched for. It ends the
// sign-in that this one replaces, if there is one.
func (p *People) Begin(ctx context.Context, id *provider.Identity, holder, replaces string) error {
	claims, err := json.Marshal(id.Claims)
	if err != nil || len(claims) > maxClaimsBytes {
		return api.InvalidRequest.Errorf("your claims from %s are malformed, or over %d bytes", id.Provider, maxClaimsBytes).
			WithHint("Ask whoever runs it to send Mandat fewer groups.")
	}
	now := p.a.Now()
	vouched := store.Vouched{Subject: id.Subject, Provider: id.Provider, Claims: string(claims), CreatedMS: now.UnixMilli()}
	err = p.a.Store.Shared(ctx, func(tx *store.Tx) error {
		if err := p.a.Welcome(tx, id); err != nil {
			return err
		}
		s := store.PersonSignIn{Vouched: vouched, Holder: holder, Forms: rand.Text(), ExpiresMS: now.Add(Life).UnixMilli()}
		if err := tx.AddPersonSignIn(s, maxSignIns); err != nil {
			return err
		}
		if err := tx.EndPersonSignIn(replaces); err != nil {
			return err
		}
		return tx.PutLastClaims(vouched)
	})
	if err != nil {
		return err
	}
	if err := p.dismissFormer(ctx, id); err != nil {
		return err
	}
	person, err := p.a.Store.Read(ctx).Person(id.Subject)
	if found, err := store.Found(err); !found { // a stop came between
		return err
	}
	return p.review(ctx, person)
}

// SignIn is a person's stay.
type SignIn struct {
	*provider.Identity
	Began time.Time
	// Forms is a secret that all the person's sign-ins share.
	Forms string
	// By has no DID for a person without a party.
	By authority.Requester
	// Operator is zero for a person without a role.
	Operator store.Party
}

// Find returns a holder's sign-in, or store.ErrNotFound.
func (p *People) Find(ctx context.Context, holder string) (*SignIn, error) {
	r := p.a.Store.Read(ctx)
	row, err := r.PersonSignIn(holder, p.a.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	s := &SignIn{Identity: p.a.Identify(row.Vouched), Began: store.Time(row.CreatedMS), Forms: row.Forms}
	if s.Identity == nil {
		return nil, store.ErrNotFound
	}
	s.By = authority.Requester{Person: s.Subject, SignIn: holder}
	party, err := r.PartyNamed(api.Person, s.Subject)
	if found, err := store.Found(err); !found {
		return s, err
	}
	if party.Roles != "" {
		s.Operator = party
	}
	s.By.DID, err = did.Parse(party.DID)
	return s, err
}

// Admit returns the signer of a request if it is enrolled, or if it is a person's command line.
func (p *People) Admit(ctx context.Context, by authority.Requester) (authority.Requester, error) {
	refusal := p.a.Enrolled(ctx, by)
	if !api.AccessDenied.Is(refusal) {
		return by, refusal
	}
	s, err := p.Find(ctx, by.DID.String())
	if errors.Is(err, store.ErrNotFound) {
		return by, refusal
	} else if err != nil {
		return by, err
	}
	by.Person, by.SignIn = s.Subject, by.DID.String()
	return by, nil
}
