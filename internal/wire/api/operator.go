package api

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/revocation"
)

// An operator's routes.
var (
	Enrol       = Route[Enrolment, Party]{"/v1/parties/add"}
	Parties     = Route[PartyQuery, PartyPage]{"/v1/parties/list"}
	Delegations = Route[DelegationQuery, DelegationPage]{"/v1/delegations/list"}
	Inspect     = Route[Target, Inspection]{"/v1/delegations/inspect"}
	Revoke      = Route[StopRequest, Stop]{"/v1/stops/add"}
	Halted      = Route[StopQuery, Count]{"/v1/stops/count"}
	Resume      = Route[ResumeRequest, Resumption]{"/v1/stops/resume"}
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

// Target names something to stop, resume or inspect. Exactly one field is set.
type Target struct {
	Name    string `json:"name,omitzero"` // a name, a DID or a delegation's id
	Subject string `json:"subject,omitzero"`
	All     bool   `json:"all,omitzero"`
}

// StopRequest revokes a target, or with DryRun only says what that would halt.
type StopRequest struct {
	Target
	Reason string `json:"reason,omitzero"`
	DryRun bool   `json:"dry_run,omitzero"`
}

// Stop reports a revocation that has landed.
type Stop struct {
	Number   uint64          `json:"number,omitzero"`
	Kind     revocation.Kind `json:"kind"`
	Target   string          `json:"target,omitzero"`
	Name     string          `json:"name,omitzero"`
	DryRun   bool            `json:"dry_run,omitzero"`
	Repeated bool            `json:"repeated,omitzero"` // an earlier entry had stopped it
	// First is who made that entry, if the record has it. Repeats counts those who asked for it since.
	First   *Cause `json:"first,omitzero"`
	Repeats int    `json:"repeats,omitzero"`
	// Halted lists the first of the delegations. Counting all of a large tree
	// would slow the stop, so then Count is zero, and the Halted route counts.
	// A dry run always counts.
	Halted []Halt `json:"halted"`
	More   bool   `json:"more,omitzero"`
	Count  int    `json:"count"`
	// LiveParents could delegate again.
	LiveParents []Halt         `json:"live_parents,omitempty"`
	Verifiers   []Confirmation `json:"verifiers"`
	// UnknownSubject is set if the target is a subject that nobody on record has had.
	UnknownSubject *UnknownSubject `json:"unknown_subject,omitzero"`
	// Own is set for a person's stop of their own agents, which blocks nobody.
	Own bool `json:"own,omitzero"`
}

// Cause is who asked for a stop, when and why.
type Cause struct {
	By     string    `json:"by"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason,omitzero"`
	Repeat bool      `json:"-"` // the stop stood already
}

func (c Cause) String() string {
	why := "with no reason given"
	if c.Reason != "" {
		why = "with the reason “" + c.Reason + "”"
	}
	return "by " + c.By + " at " + c.Time.UTC().Format(time.DateTime) + " UTC, " + why
}

// UnknownSubject names the subjects that an operator may have meant.
type UnknownSubject struct {
	Near []string `json:"near"`
}

// Halt names a delegation in a Stop. A live parent without an id is a lead.
type Halt struct {
	ID    string `json:"id,omitzero"`
	Name  string `json:"name"`
	Agent string `json:"agent"`
	Depth int    `json:"depth"`
	// User is the subject, unless that is the lead itself.
	User string `json:"user,omitzero"`
	// For a lead without a key, it is a workload or a person's subject that could start another tree.
	Workload bool   `json:"workload,omitzero"`
	Person   string `json:"person,omitzero"`
}

// Confirmation says how one verifier process came to respect a stop: it
// acknowledged the entry, or else its lease ended.
type Confirmation struct {
	Verifier     string  `json:"verifier"`
	Instance     string  `json:"instance"`
	Acknowledged bool    `json:"acknowledged"`
	Millis       float64 `json:"after_ms"`
}

// StopQuery names an entry.
type StopQuery struct {
	Number uint64 `json:"number"`
}

// Count is how many live delegations an entry halted.
type Count struct {
	Count int `json:"count"`
}

// ResumeRequest lifts a target's block. With Stop it lifts only that stop's, and only
// if the stop has been repeated as often as Repeats says.
type ResumeRequest struct {
	Target
	Stop    uint64 `json:"stop,omitzero"`
	Repeats int    `json:"repeats,omitzero"`
}

// Resumption reports that a target may be delegated to again.
type Resumption struct {
	Kind   revocation.Kind `json:"kind"`
	Target string          `json:"target,omitzero"`
	Name   string          `json:"name,omitzero"`
	// WasStopped is false if there was nothing to lift.
	WasStopped bool `json:"was_stopped"`
}
