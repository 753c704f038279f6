package audit

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// A fact is what an entry established, and later entries are held to. Its key says which members it has.
type fact struct {
	Key string `json:"key"`

	// These are of a hop, under its delegation's id, or of a ceiling, under its lead's DID.
	Subject string         `json:"subject"`
	Chain   token.Chain    `json:"chain"` // empty for a ceiling
	Grant   jsontext.Value `json:"grant,omitzero"`
	Lead    api.Enrolment  `json:"lead,omitzero"`    // for a ceiling
	Opening *opening       `json:"opening,omitzero"` // for a root that still lacks its holder

	// Each of these is alone under one of the keys below.
	Tool     string         `json:"tool,omitzero"`
	Mandate  *event.Mandate `json:"mandate,omitzero"`
	Approval *approval      `json:"approval,omitzero"`
	Vote     *vote          `json:"vote,omitzero"`
	Passkey  *event.Passkey `json:"passkey,omitzero"`
	Passkeys int            `json:"passkeys,omitzero"`
}

// These keys have a space, which sets them apart from a delegation's id and a DID.

func mandateKey(id string) string  { return "mandate " + id }
func approvalKey(id string) string { return "approval " + id }
func passkeyKey(id string) string  { return "passkey " + id }

// ownerKey is for the count of someone's Passkeys.
func ownerKey(issuer, did string) string { return "owner " + issuer + " " + did }

// operatorKey is for the name, in Subject, of whoever has a key.
func operatorKey(did string) string { return "operator " + did }

// callKey is for the Tool of a call that could give an onward hop.
func callKey(decision, delegation, verifier string) string {
	return decision + " " + delegation + " " + verifier
}

// yesKey is for someone's latest approval, with its Vote if a passkey signed it.
func yesKey(id, approver string) string { return "yes " + id + " " + approver }

// voteKey takes a request's id, "always", or nothing for the statement itself.
func voteKey(challenge, part string) string { return "vote " + challenge + " " + part }
