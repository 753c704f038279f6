package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An operator's routes for delegations.
var (
	Delegations = Route[DelegationQuery, DelegationPage]{"/v1/delegations/list"}
	Inspect     = Route[Target, Inspection]{"/v1/delegations/inspect"}
)

// State says whether a delegation can act.
type State string

// The states of a delegation.
const (
	Live    State = "live"
	Stopped State = "stopped"
	Ended   State = "ended"
)

// Delegation is one hop, as operators see it.
type Delegation struct {
	ID      string         `json:"id"`
	Parent  string         `json:"parent,omitzero"`
	Depth   int            `json:"depth"` // hops below the root
	Name    string         `json:"name"`
	Agent   string         `json:"agent"`
	Lead    string         `json:"lead"`
	Subject string         `json:"subject"`
	Intent  string         `json:"intent,omitzero"`
	Grant   jsontext.Value `json:"grant"`
	Created time.Time      `json:"created"`
	Ends    time.Time      `json:"ends"`
	State   State          `json:"state"`
	Stop    uint64         `json:"stop,omitzero"` // the entry that stopped it
	// Bearer says that the holder has no key: its token works for whoever has it.
	Bearer bool `json:"bearer,omitzero"`
}

// DelegationQuery asks for delegations depth first, parents before children.
type DelegationQuery struct {
	// Under limits the list to the subtrees of a name, a DID or an id.
	Under string `json:"under,omitzero"`
	// Ended adds those past their end. Stopped ones show until their end.
	Ended bool   `json:"ended,omitzero"`
	After string `json:"after,omitzero"`
	Limit int    `json:"limit,omitzero"`
}

// DelegationPage is part of a list. Next, if set, is the following query's After.
type DelegationPage struct {
	Delegations []Delegation `json:"delegations"`
	Next        string       `json:"next,omitzero"`
}

// Inspection is a delegation with all above it, root first.
type Inspection struct {
	Lead  Party        `json:"lead"`
	Chain []Delegation `json:"chain"`
	// StartedBy says in words which workload or sign-in the tree is from, if its lead has no key.
	StartedBy string `json:"started_by,omitzero"`
}
