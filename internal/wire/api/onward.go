package api

import (
	"time"

	"github.com/mandat/mandat/grant"
)

// Onward is the route by which a verifier exchanges a call that it has admitted
// for a hop below the caller's delegation.
var Onward = Route[OnwardRequest, OnwardReply]{"/v1/delegations/onward"}

// OnwardWithin is how long after its proof was signed a call can give a hop. A hop
// without onward_ttl ends by then too, so asking late gains no time.
const OnwardWithin = 5 * time.Minute

// OnwardRequest is an admitted call. Its members are as in [Supervision].
type OnwardRequest struct {
	Decision   string     `json:"decision"`
	Token      string     `json:"token"`
	Proof      string     `json:"proof"`
	Scope      []string   `json:"scope,omitempty"`
	Tool       string     `json:"tool"`
	Tier       grant.Tier `json:"tier,omitzero"`
	Args       []byte     `json:"arguments,omitempty"`
	Definition string     `json:"definition,omitzero"`
	Unchecked  string     `json:"unchecked,omitzero"`
	Ambiguous  []string   `json:"ambiguous,omitempty"`
	OmitProof  bool       `json:"omit_proof,omitzero"`
	// Modified is the arguments that the call's ruling put in the place of Args.
	Modified []byte `json:"modified_arguments,omitempty"`
}

// OnwardReply is a hop, which the verifier's own key holds.
type OnwardReply struct {
	TokenReply
	// Verifiers has the URL of each verifier in the hop's audience, by name.
	Verifiers map[string]string `json:"verifiers"`
}
