package api

import "github.com/mandat/mandat/did"

// The routes that change who is enrolled. Each answers once what it stopped is
// final, and each is safe to repeat.
var (
	Apply  = Route[Roster, Changes]{"/v1/parties/apply"}
	Rekey  = Route[NewKey, Changes]{"/v1/parties/rekey"}
	Remove = Route[PartyName, Changes]{"/v1/parties/remove"}
)

// Roster says how parties should be enrolled. One whose kind and name exist is
// changed to match, and so rekeyed if its DID differs.
type Roster struct {
	Parties []Enrolment `json:"parties"`
	// Attributes changes those of enrolled leads, by name, and nothing else of them.
	Attributes map[string]Attributes `json:"attributes,omitempty"`
	// Prune removes the parties of these kinds that the roster lacks.
	Prune  []PartyKind `json:"prune,omitempty"`
	DryRun bool        `json:"dry_run,omitzero"`
}

// PartyName names a party.
type PartyName struct {
	Kind PartyKind `json:"kind"`
	Name string    `json:"name"`
}

// NewKey gives a party another key.
type NewKey struct {
	PartyName
	DID did.DID `json:"did"`
}

// Change is what became of one party. Without Before it is new, and without
// After it is removed. A key that is in Before alone is banned for good.
type Change struct {
	Before *Enrolment `json:"before,omitzero"`
	After  *Enrolment `json:"after,omitzero"`
	// Stopped counts the roots that were stopped, each with all below it.
	Stopped int `json:"stopped,omitzero"`
}

// Party returns the latest enrolment in the change.
func (c Change) Party() Enrolment {
	if c.After != nil {
		return *c.After
	}
	return *c.Before
}

// Changes reports a difference that has landed, or with DryRun one that would.
type Changes struct {
	DryRun    bool           `json:"dry_run,omitzero"`
	Changes   []Change       `json:"changes"`
	Verifiers []Confirmation `json:"verifiers"`
}
