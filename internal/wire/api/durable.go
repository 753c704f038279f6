package api

import "github.com/go-json-experiment/json/jsontext"

// Durable gives a child's key the delegation that it has, or else a new one.
var Durable = Route[DurableRequest, TokenReply]{"/v1/delegations/durable"}

// DurableRequest is a token exchange that can be repeated.
type DurableRequest struct {
	Token   string `json:"token"` // the parent's
	Consent string `json:"consent"`
	// Details is the one entry of authorization_details.
	Details jsontext.Value `json:"details,omitzero"`
}
