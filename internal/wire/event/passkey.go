package event

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Passkey says that someone's passkey was added or removed.
type Passkey struct {
	ID   string `json:"id"`
	Step string `json:"step"`
	Name string `json:"name"`
	// Owner is an operator's name or a person's subject, and DID their party's. Subject is set for a person.
	Owner   string `json:"owner"`
	DID     string `json:"did"`
	Subject string `json:"subject,omitzero"`
	// Issuer is the authority's URL, for which alone the passkey signs.
	Issuer string `json:"issuer"`
	// PublicKey is a COSE key in base64url.
	PublicKey string `json:"public_key"`
	// Reason says why it was removed, unless its owner did that.
	Reason string `json:"reason,omitzero"`
	// Signed is the consent of a passkey that the owner had already.
	Signed *Signature `json:"signed,omitzero"`
}

// The steps of a [Passkey].
const (
	PasskeyAdded   = "added"
	PasskeyRemoved = "removed"
)

func (p *Passkey) summary() (what, detail string) {
	if detail = p.Reason; p.Signed != nil {
		detail = "confirmed with the passkey " + p.Signed.Passkey
	}
	return "passkey \"" + p.Name + "\" of " + p.Owner + " " + p.Step, detail
}

// Signature says that a passkey signed a step. Of the steps that one statement covers, the
// first has all the members, and the others only Passkey and Challenge.
type Signature struct {
	Passkey   string `json:"passkey"`
	Challenge string `json:"challenge"`
	// Statement is a [Statement]. The rest is the key and the assertion, in base64url.
	Statement         jsontext.Value `json:"statement,omitzero"`
	PublicKey         string         `json:"public_key,omitzero"`
	ClientData        string         `json:"client_data,omitzero"`
	AuthenticatorData string         `json:"authenticator_data,omitzero"`
	Signature         string         `json:"signature,omitzero"`
}

// Short returns the signature as a later step names it, or nil for none.
func (s *Signature) Short() *Signature {
	if s == nil {
		return nil
	}
	return &Signature{Passkey: s.Passkey, Challenge: s.Challenge}
}

// Statement is what a passkey signs: answers, or a change to its owner's passkeys.
type Statement struct {
	Issuer string    `json:"issuer"`
	Time   time.Time `json:"time"`
	// Approver is an operator's name or a person's subject, and DID their party's.
	Approver string `json:"approver"`
	DID      string `json:"did"`

	Answers []StatedAnswer `json:"answers,omitempty"`
	Always  *StatedAlways  `json:"always,omitzero"`
	// Add and Remove are passkeys' ids.
	Add    string `json:"add,omitzero"`
	Remove string `json:"remove,omitzero"`
}

// StatedAnswer is one request, with its answer.
type StatedAnswer struct {
	ID         string `json:"id"`
	Delegation string `json:"delegation"`
	Tool       string `json:"tool"`
	Definition string `json:"definition,omitzero"`
	// Scope is all that names a call without a tool. It is sorted, and separated by spaces.
	Scope    string `json:"scope,omitzero"`
	ArgsHash string `json:"args_hash"`
	Approve  bool   `json:"approve"`
	Note     string `json:"note,omitzero"`
}

// StatedAlways is a standing approval of the one answered request's tool and definition.
type StatedAlways struct {
	Lead    string `json:"lead"`
	Subject string `json:"subject,omitzero"`
	Seconds int64  `json:"seconds"`
	// Limit is a grant's JSON as text, since the canonical form could change its numbers.
	Limit string `json:"limit,omitzero"`
}

// Challenge returns the base64url SHA-256 of a statement in the form of RFC 8785.
func Challenge(statement jsontext.Value) (string, error) {
	canonical := statement.Clone()
	err := canonical.Canonicalize()
	sum := sha256.Sum256(canonical)
	return base64.RawURLEncoding.EncodeToString(sum[:]), err
}
