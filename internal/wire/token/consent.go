package token

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
)

const (
	// ConsentType is the JOSE type of a child's consent.
	ConsentType = "mandat-consent+jwt"
	// statementLifetime bounds how long a statement's id must be remembered.
	statementLifetime = 5 * time.Minute
	maxStatementBytes = 4 << 10
)

// Statement is a checked single-use JWT that an agent signed about itself: a
// consent or a client assertion.
type Statement struct {
	Signer  did.DID
	ID      [16]byte // the caller must use it up
	Expires time.Time
}

type statementClaims struct {
	Issuer    string       `json:"iss"`
	Subject   string       `json:"sub"`
	Audience  jws.Audience `json:"aud"`
	Parent    string       `json:"parent,omitzero"`
	ID        string       `json:"jti"`
	IssuedAt  jws.Time     `json:"iat"`
	NotBefore jws.Time     `json:"nbf,omitzero"`
	Expires   jws.Time     `json:"exp"`
}

// SignConsent states that the key's owner agrees to act under parent.
func SignConsent(child did.Key, issuer string, parent did.DID, now time.Time) (string, error) {
	self := child.DID().String()
	return jws.NewSigner(child.PrivateKey(), jws.Header{Type: ConsentType}).Sign(statementClaims{
		Issuer: self, Subject: self, Audience: jws.Audience{issuer}, Parent: parent.String(),
		ID: rand.Text(), IssuedAt: jws.At(now), Expires: jws.At(now.Add(statementLifetime)),
	})
}

// CheckConsent checks a child's consent to act under parent.
func CheckConsent(compact, issuer string, parent did.DID, now time.Time) (Statement, error) {
	signed, err := jws.ParseAs(ConsentType, compact, maxStatementBytes)
	if err != nil {
		return Statement{}, err
	}
	statement, claims, err := checkStatement(signed, issuer, now)
	switch {
	case err != nil:
		return Statement{}, err
	case claims.IssuedAt == 0:
		return Statement{}, errors.New("it has no iat")
	case claims.Parent != parent.String():
		return Statement{}, fmt.Errorf("its parent is not %s, who sent it", parent)
	}
	return statement, nil
}

// CheckAssertion checks a private_key_jwt client assertion (RFC 7523).
func CheckAssertion(compact, issuer string, now time.Time) (Statement, error) {
	signed, err := jws.Parse(compact, maxStatementBytes)
	if err != nil {
		return Statement{}, err
	}
	// A parent sees its child's consent, and must not be able to log in with it.
	if signed.Header.Type != "" && !signed.HasType("JWT") && !signed.HasType("client-authentication+jwt") {
		return Statement{}, errors.New("its typ is neither JWT nor client-authentication+jwt")
	}
	statement, _, err := checkStatement(signed, issuer, now)
	return statement, err
}

func checkStatement(signed jws.Unverified, issuer string, now time.Time) (Statement, statementClaims, error) {
	// The claims name the key, so they are read first and trusted after Verify.
	var claims statementClaims
	if err := signed.DecodeInsecure(&claims); err != nil {
		return Statement{}, claims, err
	}
	signer, err := did.Parse(claims.Issuer)
	if err != nil {
		return Statement{}, claims, fmt.Errorf("iss: %w", err)
	}
	if err := signed.Verify(signer.PublicKey(), nil); err != nil {
		return Statement{}, claims, err
	}
	if err := claims.check(issuer, now); err != nil {
		return Statement{}, claims, err
	}
	sum := sha256.Sum256([]byte("statement\x00" + claims.Issuer + "\x00" + claims.ID))
	return Statement{signer, [16]byte(sum[:16]), claims.Expires.Time()}, claims, nil
}

func (c statementClaims) check(issuer string, now time.Time) error {
	latest := now.Add(dpop.Window) // the signer's clock may be ahead
	switch {
	case c.Subject != c.Issuer:
		return errors.New("its sub differs from its iss")
	case len(c.Audience) != 1 || c.Audience[0] != issuer:
		return fmt.Errorf("its aud must be %s alone", issuer)
	case c.ID == "":
		return errors.New("it has no jti")
	case !now.Before(c.Expires.Time()):
		return errors.New("it has expired, or has no exp")
	case max(c.IssuedAt, c.NotBefore).Time().After(latest):
		return errors.New("it is not valid yet")
	case c.Expires.Time().After(latest.Add(statementLifetime)),
		c.IssuedAt != 0 && c.Expires.Time().Sub(c.IssuedAt.Time()) > statementLifetime:
		return fmt.Errorf("its exp is more than %v on", statementLifetime)
	}
	return nil
}
