package api

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
)

// An operator's routes for parties.
var (
	Enrol   = Route[Enrolment, Party]{"/v1/parties/add"}
	Parties = Route[PartyQuery, PartyPage]{"/v1/parties/list"}
)

// PartyKind says what a key is enrolled as.
type PartyKind string

// The kinds of party.
const (
	Lead     PartyKind = "lead"
	Verifier PartyKind = "verifier"
	Operator PartyKind = "operator"
	// Person is an operator who signs in through a provider. Only the authority enrols one.
	Person PartyKind = "person"
	// PersonKey is only on record: a command line's key, which acts as a Person for one sign-in.
	PersonKey PartyKind = "person-key"
)

// Role says what an operator may do.
type Role string

// The operators' roles.
const (
	Admin    Role = "admin"
	OnCall   Role = "on-call"
	Approver Role = "approver"
	Auditor  Role = "auditor"
)

// Roles are all of them.
var Roles = []Role{Admin, OnCall, Approver, Auditor}

// Enrolment describes a lead, a verifier or an operator.
type Enrolment struct {
	Kind     PartyKind      `json:"kind"`
	Name     string         `json:"name"`
	DID      did.DID        `json:"did,omitzero"` // the authority makes one for a lead without a key
	Owner    string         `json:"owner,omitzero"`
	Grant    jsontext.Value `json:"grant,omitzero"`    // a lead's ceiling
	Audience string         `json:"audience,omitzero"` // a verifier's public URL
	Roles    []Role         `json:"roles,omitempty"`   // an operator's
	// RuleOfTwo makes a lead's trees need approval for a call that gives them all three labels.
	RuleOfTwo bool `json:"rule_of_two,omitzero"`
	// Attributes are a lead's. Those that an enrolment does not name stay as they are.
	Attributes Attributes `json:"attributes,omitempty"`
	// A workload's token, or a person's sign-in, proves a lead in place of a key.
	Workload *Workload `json:"workload,omitzero"`
	SignIn   bool      `json:"sign_in,omitzero"`
	// UsersOnly refuses a lead with a key any root but for a user.
	UsersOnly bool `json:"users_only,omitzero"`
	// AcceptBearer lets a verifier admit the tokens of signed-in hosts that hold no key.
	AcceptBearer bool `json:"accept_bearer,omitzero"`
}

// Keyless reports whether e is a lead that no key proves.
func (e Enrolment) Keyless() bool { return e.Workload != nil || e.SignIn }

// ProvedBy says in words what starts a lead's trees.
func (e Enrolment) ProvedBy() string {
	switch {
	case e.Workload != nil:
		var claims []string
		for _, name := range slices.Sorted(maps.Keys(e.Workload.Claims)) {
			claims = append(claims, name+"="+e.Workload.Claims[name])
		}
		return "a token of " + e.Workload.Provider + " with " + strings.Join(claims, " and ")
	case e.SignIn:
		return "a person's sign-in"
	case e.UsersOnly:
		return "its key, with a user's token"
	}
	return "its key"
}

// Workload says whose tokens prove a lead: a provider's that have all these claims.
type Workload struct {
	Provider string            `json:"provider"`
	Claims   map[string]string `json:"claims"`
}

// Party is an enrolled key. A lead's grant has its defaults filled in.
type Party struct {
	Enrolment
	Created time.Time `json:"created"`
	Stopped bool      `json:"stopped,omitzero"`
}

// PartyQuery asks for the parties of one kind, in order of name.
type PartyQuery struct {
	Kind  PartyKind `json:"kind"`
	After string    `json:"after,omitzero"`
}

// PartyPage is part of a list. Next, if set, is the following query's After.
type PartyPage struct {
	Parties []Party `json:"parties"`
	Next    string  `json:"next,omitzero"`
}
