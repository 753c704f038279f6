package api

import (
	"crypto/sha256"
	"time"
)

// An admin's routes for passkeys. People add their own in the console.
var (
	Passkeys      = Route[PasskeyQuery, PasskeyList]{"/v1/passkeys/list"}
	RemovePasskey = Route[PasskeyRef, Passkey]{"/v1/passkeys/remove"}
)

// PasskeyID is the kind of id that [PasskeyIDOf] returns.
const PasskeyID IDKind = "psk_"

// PasskeyIDOf returns a passkey's id, which is a fingerprint of its public key.
func PasskeyIDOf(publicKey string) string {
	sum := sha256.Sum256([]byte(publicKey))
	return string(PasskeyID) + idEncoding.EncodeToString(sum[:16])
}

// Passkey is a WebAuthn credential with which someone signs their answers.
type Passkey struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Owner is an operator's name or a person's subject.
	Owner string    `json:"owner"`
	Added time.Time `json:"added"`
}

// PasskeyQuery asks for everyone's passkeys, or one owner's, in order of id.
type PasskeyQuery struct {
	Owner string `json:"owner,omitzero"`
	After string `json:"after,omitzero"`
}

// PasskeyList is a page. Next, if set, is the following query's After.
type PasskeyList struct {
	Passkeys []Passkey `json:"passkeys"`
	Next     string    `json:"next,omitzero"`
}

// PasskeyRef names a passkey.
type PasskeyRef struct {
	ID string `json:"id"`
}

// Assertion is a passkey's signature of a statement. Its binary parts are in base64url.
type Assertion struct {
	// Time is the statement's. The authority makes the rest of that anew.
	Time              time.Time `json:"time"`
	Credential        string    `json:"credential"`
	ClientData        string    `json:"client_data"`
	AuthenticatorData string    `json:"authenticator_data"`
	Signature         string    `json:"signature"`
}
