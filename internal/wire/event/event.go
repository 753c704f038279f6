// Package event defines what the authority records.
package event

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/revocation"
)

// Version is the format's version.
const Version = 1

// Event is one thing that happened. Exactly one of its pointers is set.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// By is the DID that acted, and Proof what it signed in doing so.
	By    string `json:"by,omitzero"`
	Proof string `json:"proof,omitzero"`
	// Person is the subject who acted, if that was someone who signed in through a provider.
	Person string `json:"person,omitzero"`

	Enrolment    *api.Enrolment  `json:"enrolment,omitzero"`
	Change       *api.Change     `json:"change,omitzero"`
	Provider     *Provider       `json:"provider,omitzero"`
	Delegation   *Delegation     `json:"delegation,omitzero"`
	Mandate      *Mandate        `json:"mandate,omitzero"`
	Reissue      *Reissue        `json:"reissue,omitzero"`
	Signal       *Signal         `json:"signal,omitzero"`
	Stop         *Stop           `json:"stop,omitzero"`
	Repeat       *Stop           `json:"repeat,omitzero"` // of a stop that stood already
	Confirmation *Confirmation   `json:"confirmation,omitzero"`
	Resumption   *api.Resumption `json:"resumption,omitzero"`
	Decision     *Decision       `json:"decision,omitzero"`
	Approval     *Approval       `json:"approval,omitzero"`
	Passkey      *Passkey        `json:"passkey,omitzero"`
	Connection   *Connection     `json:"connection,omitzero"`
	Key          *api.Key        `json:"key,omitzero"`
	Resealing    *Resealing      `json:"resealing,omitzero"`
	Restore      *Restore        `json:"restore,omitzero"`
	Removal      *Removal        `json:"removal,omitzero"`
}

// Provider says that a replica started with other settings for an identity provider
// than the one before it. Each line is one setting. With none, their order changed.
type Provider struct {
	Name    string   `json:"name"`
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// Delegation is a new hop, with the child's consent if it had another key.
type Delegation struct {
	api.Delegation
	Consent string `json:"consent,omitzero"`
	// Onward is set for a verifier's hop. It is the decision on the call that gave it.
	Onward string  `json:"onward,omitzero"`
	Origin *Origin `json:"origin,omitzero"`
}

// Reissue says that a parent resumed a durable delegation, which got a further refresh token.
type Reissue struct {
	Delegation string `json:"delegation"`
	Agent      string `json:"agent"`
	Subject    string `json:"subject"`
	// Under is the delegation whose token the parent showed. The chain stays as it was.
	Under   string `json:"under"`
	Consent string `json:"consent,omitzero"`
}

// Stop is a new entry of the revocation log.
type Stop struct {
	revocation.Entry
	Name   string `json:"name,omitzero"`
	Reason string `json:"reason,omitzero"`
	// ChainsOnly marks a stop of a subject that does not block them: their own, or a sign-out's.
	ChainsOnly bool `json:"chains_only,omitzero"`
}

// Confirmation says how each verifier process came to respect a stop.
type Confirmation struct {
	Stop      uint64             `json:"stop"`
	Verifiers []api.Confirmation `json:"verifiers"`
}

// Approval is a step in the life of a request for approval, or of a standing
// approval. Its use is in the decision that it released.
type Approval struct {
	ID string `json:"id"`
	// Step is requested, approved, denied, expired, cancelled, standing or withdrawn.
	Step       string `json:"step"`
	Plan       string `json:"plan,omitzero"`
	Delegation string `json:"delegation,omitzero"`
	Lead       string `json:"lead,omitzero"` // its name
	Tool       string `json:"tool,omitzero"`
	Definition string `json:"definition,omitzero"`
	// ArgsHash is [HashArgs] of the canonical arguments, salted with ID.
	ArgsHash string         `json:"args_hash,omitzero"`
	Operator string         `json:"operator,omitzero"` // its name
	Note     string         `json:"note,omitzero"`
	Limit    jsontext.Value `json:"limit,omitzero"`
	Expires  time.Time      `json:"expires,omitzero"`
	// Signed is set on an answer that a passkey signed.
	Signed *Signature `json:"signed,omitzero"`
	// Subject is whom the chain acts for. A standing approval has one only if it is limited to their chains.
	Subject string `json:"subject,omitzero"`
	// Demands are on a step "requested", which comes again if they change.
	Demands []api.Quorum `json:"demands,omitempty"`
}

// The steps of an [Approval] that are no [api.ApprovalState].
const (
	StepRequested = "requested"
	StepStanding  = "standing"
	StepWithdrawn = "withdrawn"
)

// Restore marks where the record goes on from an earlier state. Entries that
// followed that state before are lost, and their places are taken anew.
type Restore struct {
	Generation uint64 `json:"generation"`
	Previous   uint64 `json:"previous_generation"`
	// Backup is when the backup was taken, or zero for a restore in place.
	Backup time.Time `json:"backup,omitzero"`
}

// Resealing says that the authority's keys were put under another secret.
type Resealing struct {
	NewLogKey bool `json:"new_log_key"`
}

// Removal says which entries retention took out. Nothing else excuses a
// missing body, and a removal is itself never removed.
type Removal struct {
	Before time.Time `json:"before"`
	// Ranges holds the first index of each run, and the one after its last.
	Ranges [][2]int64 `json:"ranges"`
}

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
	if e.Reissue != nil {
		e.Reissue = new(*e.Reissue)
		e.Reissue.Consent = ""
	}
	if e.Approval != nil {
		e.Approval = new(*e.Approval)
		e.Approval.Signed = e.Approval.Signed.Short()
	}
	if e.Passkey != nil {
		e.Passkey = new(*e.Passkey)
		e.Passkey.Signed = e.Passkey.Signed.Short()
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
