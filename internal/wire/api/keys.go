package api

import "time"

// The routes for the authority's own keys.
var (
	Keys   = Route[None, KeyList]{"/v1/keys/list"}
	Rotate = Route[RotateRequest, Rotation]{"/v1/keys/rotate"}
)

// KeyState says how far one of the authority's keys has come.
type KeyState string

// The states of a key, in order. The first three are published.
const (
	KeyPending  KeyState = "pending" // verifiers are learning it
	KeySigning  KeyState = "signing"
	KeyRetiring KeyState = "retiring" // tokens under it may still be valid
	KeyRetired  KeyState = "retired"
	KeyRevoked  KeyState = "revoked" // nothing under it is accepted
)

// Key describes a key that signs tokens, leases and stops, or the record.
type Key struct {
	ID      string    `json:"kid"`
	Purpose string    `json:"purpose"`
	DID     string    `json:"did"`
	State   KeyState  `json:"state"`
	Since   time.Time `json:"since"`
}

// KeyList holds all the keys that the authority has had, oldest first.
type KeyList struct {
	Keys []Key `json:"keys"`
}

// RotateRequest replaces the signing key. Compromised revokes all earlier ones.
type RotateRequest struct {
	Compromised bool `json:"compromised,omitzero"`
}

// Rotation reports that a new key signs.
type Rotation struct {
	Key string `json:"kid"`
	// Forged counts the delegations, now stopped, that no real parent gave.
	Forged    int            `json:"forged"`
	Verifiers []Confirmation `json:"verifiers"`
}
