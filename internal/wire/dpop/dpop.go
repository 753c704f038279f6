// Package dpop makes and checks proofs of possession (RFC 9449).
//
// A proof ties one request to one key for a short time. [Check] does not stop
// a proof from being shown twice: its caller spends [Proof.ID] in a replay
// store, such as [Memory].
package dpop

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/jws"
)

// Window is how far a proof's iat may be from the checker's clock, either way.
const Window = 60 * time.Second

const (
	proofType = "dpop+jwt"
	// maxProofBytes is the header line that most proxies allow; a usual proof has 500.
	maxProofBytes = 8 << 10
)

// Request is what a proof covers.
type Request struct {
	Method string
	// URL is the public one. Its query and fragment are not covered.
	URL string
	// TokenHash and BodyHash are the [Hash] of the access token and the body.
	TokenHash, BodyHash string
	// Serves is the one audience at which a verifier's process admits calls.
	Serves string
	// Memo, if set, is what [Check] remembers of the same sender's last proof.
	Memo *jws.Memo
}

type claims struct {
	ID        string   `json:"jti"`
	Method    string   `json:"htm"`
	URL       string   `json:"htu"`
	IssuedAt  jws.Time `json:"iat"`
	TokenHash string   `json:"ath,omitzero"`
	BodyHash  string   `json:"bh,omitzero"`
	Serves    string   `json:"serves,omitzero"`
}

// Hash returns the SHA-256 of data in base64url.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// A Prover makes proofs with one key. It is safe for concurrent use.
type Prover struct{ signer *jws.Signer }

// NewProver returns a Prover for key.
func NewProver(key did.Key) *Prover {
	return &Prover{jws.NewSigner(key.PrivateKey(), jws.Header{Type: proofType, Key: key.DID().PublicKey()})}
}

// Prove returns a new single-use proof of r.
func (p *Prover) Prove(r Request, now time.Time) (string, error) {
	url, err := Normalize(r.URL)
	if err != nil {
		return "", err
	}
	return p.signer.Sign(&claims{
		ID: rand.Text(), Method: r.Method, URL: url, IssuedAt: jws.At(now),
		TokenHash: r.TokenHash, BodyHash: r.BodyHash, Serves: r.Serves,
	})
}

// Proof is what a valid proof establishes.
type Proof struct {
	Compact string // as it was sent
	Signer  did.DID
	// ID hashes the key with the jti, so nobody can use up another's ids.
	ID       [16]byte
	IssuedAt time.Time
	// BodyHash is the bh claim, if any, for the caller to compare.
	BodyHash string
	Serves   string
}

// Check verifies that proof covers want at the time now. It must be signed by
// holder or, if that is zero, by any sound key. want.BodyHash is not looked at.
func Check(proof string, want Request, holder did.DID, now time.Time) (Proof, error) {
	if proof == "" {
		return Proof{}, errors.New("the DPoP proof is missing")
	}
	checked, c, err := open(proof, holder, want.Memo)
	if err == nil {
		err = c.cover(want, now)
	}
	if err != nil {
		return Proof{}, fmt.Errorf("bad DPoP proof: %w", err)
	}
	return checked, nil
}

// open checks only who signed a proof.
func open(proof string, holder did.DID, memo *jws.Memo) (_ Proof, c claims, err error) {
	parsed, err := memo.ParseAs(proofType, proof, maxProofBytes)
	if err != nil {
		return Proof{}, c, err
	}
	key := parsed.Header.Key
	switch {
	case key == nil:
		return Proof{}, c, errors.New("its header has no jwk")
	case holder.IsZero():
		if holder, err = did.FromPublicKey(key); err != nil {
			return Proof{}, c, err
		}
	case !bytes.Equal(key, holder.PublicKey()):
		return Proof{}, c, fmt.Errorf("its key is not that of the holder, %s", holder)
	}
	if err := parsed.Verify(key, &c); err != nil {
		return Proof{}, c, err
	}
	id := sha256.Sum256(append(append(make([]byte, 0, 128), key...), c.ID...))
	return Proof{Compact: proof, Signer: holder, ID: [16]byte(id[:]), IssuedAt: c.IssuedAt.Time(), BodyHash: c.BodyHash, Serves: c.Serves}, c, nil
}

func (c *claims) cover(want Request, now time.Time) error {
	switch {
	case c.ID == "":
		return errors.New("it has no jti")
	case c.Method == "":
		return errors.New("it has no htm")
	case c.URL == "":
		return errors.New("it has no htu")
	case c.IssuedAt == 0:
		return errors.New("it has no iat")
	case c.Method != want.Method:
		return fmt.Errorf("its htm is %.24q, and the request's method is %.24q", c.Method, want.Method)
	case want.TokenHash != "" && c.TokenHash == "":
		return errors.New("it has no ath, the hash of the access token")
	case want.TokenHash != "" && c.TokenHash != want.TokenHash:
		return errors.New("its ath is not the hash of this access token")
	}
	if err := sameURL(c.URL, want.URL); err != nil {
		return err
	}
	return withinWindow(c.IssuedAt.Time(), now)
}

func withinWindow(issuedAt, now time.Time) error {
	if now.Sub(issuedAt).Abs() <= Window {
		return nil
	}
	offset, side := issuedAt.Unix()-now.Unix(), "ahead of"
	if offset < 0 {
		offset, side = -offset, "behind"
	}
	return fmt.Errorf("its iat is %d s %s the server's clock, and the window is %.0f s; make a new proof, and check both clocks",
		offset, side, Window.Seconds())
}
