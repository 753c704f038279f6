package event

import (
	"strings"

	"github.com/mandat/mandat/internal/wire/jws"
)

// WithoutProofs returns the event as lists show it.
func (e Event) WithoutProofs() Event {
	e.Proof = ""
	if e.Decision != nil {
		e.Decision = new(*e.Decision)
		e.Decision.Proof = ""
	}
	if e.Delegation != nil {
		e.Delegation = new(*e.Delegation)
		e.Delegation.Consent = ""
	}
	return e
}

// ForLog returns the event as the log keeps it. A decision keeps only the
// agent's proof, and not even that if a client signed the URL's query against
// RFC 9449: the values in it must not be recorded, and cannot be cut out.
func (e Event) ForLog() Event {
	if e.Version = Version; e.Decision == nil {
		return e
	}
	e.Proof = ""
	var claims struct {
		URL string `json:"htu"`
	}
	signed, err := jws.Parse(e.Decision.Proof, maxProofBytes)
	if err == nil && signed.DecodeInsecure(&claims) == nil && strings.ContainsAny(claims.URL, "?#") {
		return e.WithoutProofs()
	}
	return e
}
