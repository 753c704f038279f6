// Package event defines what the authority records.
package event

import (
	"time"

	"github.com/mandat/mandat/internal/wire/api"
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

	Enrolment    *api.Enrolment  `json:"enrolment,omitzero"`
	Change       *api.Change     `json:"change,omitzero"`
	Delegation   *Delegation     `json:"delegation,omitzero"`
	Stop         *Stop           `json:"stop,omitzero"`
	Confirmation *Confirmation   `json:"confirmation,omitzero"`
	Resumption   *api.Resumption `json:"resumption,omitzero"`
	Decision     *Decision       `json:"decision,omitzero"`
	Approval     *Approval       `json:"approval,omitzero"`
	Key          *api.Key        `json:"key,omitzero"`
	Resealing    *Resealing      `json:"resealing,omitzero"`
	Restore      *Restore        `json:"restore,omitzero"`
	Removal      *Removal        `json:"removal,omitzero"`
}

// Delegation is a new hop, with the child's consent if it had another key.
type Delegation struct {
	api.Delegation
	Consent string `json:"consent,omitzero"`
}

// Stop is a new entry of the revocation log.
type Stop struct {
	revocation.Entry
	Name   string `json:"name,omitzero"`
	Reason string `json:"reason,omitzero"`
}

// Confirmation says how each verifier process came to respect a stop.
type Confirmation struct {
	Stop      uint64             `json:"stop"`
	Verifiers []api.Confirmation `json:"verifiers"`
}
