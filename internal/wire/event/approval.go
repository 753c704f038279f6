package event

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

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
}
