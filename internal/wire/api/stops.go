package api

import (
	"time"

	"github.com/mandat/mandat/revocation"
)

// An operator's routes for stops.
var (
	Revoke = Route[StopRequest, Stop]{"/v1/stops/add"}
	Halted = Route[StopQuery, Count]{"/v1/stops/count"}
	Resume = Route[ResumeRequest, Resumption]{"/v1/stops/resume"}
)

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
