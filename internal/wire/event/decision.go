package event

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Verdict says whether a call could go ahead.
type Verdict string

// The verdicts. A call that was allowed may have run; one that was denied has not.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	// Asked is the yes to a question. It let nothing run.
	Asked Verdict = "asked"
	// Overruled is how lists show an allowed decision that a denial followed.
	Overruled Verdict = "overruled"
)

// Verdicts are those that a list can ask for.
var Verdicts = []Verdict{Allowed, Denied, Overruled, Asked}

// A caller chooses the tool's name, so a decision keeps a bounded part of it.
const (
	maxTextBytes = 256
	maxScopes    = 64
)

// Decision is the verdict on one call by an identified agent. It holds no
// argument's value, and names the chain by its last link, so that its size does
// not depend on the call or the depth.
type Decision struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"` // by the verifier's clock
	Verifier   string    `json:"verifier"`
	Delegation string    `json:"delegation"`
	Agent      string    `json:"agent"`
	Lead       string    `json:"lead"`
	Subject    string    `json:"subject"`
	Tool       string    `json:"tool,omitzero"` // VERIFIER/TOOL
	Scope      []string  `json:"scope,omitempty"`
	Tier       string    `json:"tier,omitzero"`
	Verdict    Verdict   `json:"verdict"`
	Reason     string    `json:"reason,omitzero"`
	// Argument is the dotted path of the argument that the grant refused, and
	// Keyword the grant's key that refused it.
	Argument string `json:"argument,omitzero"`
	Keyword  string `json:"keyword,omitzero"`
	// Overrules marks a second entry under one id: the call was recorded as
	// allowed, and then the verifier refused it after all.
	Overrules bool `json:"overrules,omitzero"`
	// Question marks the answer about a call that was not made: asked, or denied.
	Question bool `json:"question,omitzero"`
	// Onward marks an allowed call whose tool could call onward. The authority may
	// then get the decision twice, with the hop and from the spool, and keeps the first.
	Onward bool `json:"onward,omitzero"`
	// Bearer marks a call under a bearer token, which has no proof.
	Bearer bool `json:"bearer,omitzero"`
	// ArgsHash is [HashArgs] of the arguments as they were sent.
	ArgsHash string `json:"args_hash,omitzero"`
	// Micros is how long the check took, up to this record.
	Micros int64 `json:"micros,omitzero"`
	// Proof is the DPoP proof that the agent signed for the call.
	Proof string `json:"proof,omitzero"`
	api.Trace

	// Supervision is set where the authority decided too.
	Supervision *Supervision `json:"supervision,omitzero"`
}

// Supervision is what the authority's rules did to a call.
type Supervision struct {
	Approval string   `json:"approval,omitzero"`  // asked for or used up
	Rules    []string `json:"rules,omitempty"`    // that fired
	Observed []string `json:"observed,omitempty"` // that would have fired
	// ApprovedHash is set on a call that used up a request's approval. It is made
	// from that call as the request's ArgsHash was from the one that asked.
	ApprovedHash string `json:"approved_hash,omitzero"`
	// ModifiedHash is [HashArgs] of the arguments that a rule put in their place.
	ModifiedHash string   `json:"modified_hash,omitzero"`
	Charged      []string `json:"charged,omitempty"` // budgets' names, since amounts are arguments
	Labels       []string `json:"labels,omitempty"`
	// LeftToHost says that the host was left to ask its user. The answer is not known.
	LeftToHost bool `json:"left_to_host,omitzero"`
	// ApprovedBy has those whose approvals released the call.
	ApprovedBy []Approver `json:"approved_by,omitempty"`
}

// Approver is someone whose approval counted.
type Approver struct {
	Name     string `json:"name"`              // an operator's, or a person's subject
	Standing string `json:"standing,omitzero"` // the id of the standing approval by which they did
	Passkey  string `json:"passkey,omitzero"`  // that signed it
}

// Attempt is a call as a verifier saw it.
type Attempt struct {
	ID       string
	Verifier string
	Holder   *token.Delegation
	Proof    string
	Call     grant.Call
	Began    time.Time
	Trace    api.Trace
	// Question says that the agent only asks whether it could make the call.
	Question bool
}

// NewDecision describes the verdict on an attempt. A denial has a reason.
func NewDecision(a Attempt, verdict Verdict, reason string, now time.Time) Decision {
	d := Decision{
		ID: a.ID, Time: now.UTC().Truncate(time.Millisecond), Verifier: a.Verifier,
		Delegation: a.Holder.ID(), Agent: a.Holder.Chain.Last().Agent, Lead: a.Holder.Lead(), Subject: a.Holder.Subject,
		Tool: Clip(a.Call.Tool), Verdict: verdict, Reason: Clip(reason),
		ArgsHash: HashArgs(a.ID, a.Call.Args), Proof: a.Proof, Question: a.Question, Bearer: a.Holder.Bearer(), Trace: a.Trace,
	}
	if d.Tool != "" || a.Call.Tier != 0 {
		d.Tier = cmp.Or(a.Call.Tier, grant.Critical).String()
	}
	for _, scope := range a.Call.Scope[:min(len(a.Call.Scope), maxScopes)] {
		d.Scope = append(d.Scope, Clip(scope))
	}
	if a.Question && verdict == Allowed {
		d.Verdict = Asked // and untimed, which keeps it out of a verifier's count of calls
	} else if !a.Began.IsZero() {
		d.Micros = max(now.Sub(a.Began).Microseconds(), 1)
	}
	return d
}

// Cause is a denial's reason in a few words, such as "argument amount: max".
func (d *Decision) Cause() string {
	return strings.TrimSuffix(strings.TrimSpace(d.Reason+" "+d.Argument)+": "+d.Keyword, ": ")
}

// HashArgs returns the hexadecimal SHA-256 of a decision's id, which is the
// salt, followed by the arguments. It returns "" for no arguments.
func HashArgs(decision string, args []byte) string {
	if len(args) == 0 {
		return ""
	}
	hash := sha256.New()
	hash.Write([]byte(decision))
	hash.Write(args)
	return hex.EncodeToString(hash.Sum(make([]byte, 0, sha256.Size)))
}

// Clip makes text fit both databases and the record's bound.
func Clip(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "\uFFFD"), "\x00", "\uFFFD")
}

// Clipped reports whether a recorded text may differ from the caller's.
func Clipped(text string) bool { return len(text) >= maxTextBytes || strings.Contains(text, "\uFFFD") }

// Above what a token and a proof can hold.
const (
	maxSubjectBytes = 2 << 10
	maxProofBytes   = 8 << 10
)

// CheckShipped returns nil if the named verifier could have made the decision.
func (d *Decision) CheckShipped(verifier string) error {
	// A clipped text may have grown by its replacement characters.
	long := func(text string) bool { return len(text) > 3*maxTextBytes }
	texts := slices.Concat([]string{d.Agent, d.Lead, d.Tool, d.Tier, d.Reason, d.Argument, d.Keyword, d.ArgsHash}, d.Scope)
	switch {
	case d.Verifier != verifier || (d.Tool != "" && !strings.HasPrefix(d.Tool, verifier+"/")):
		return fmt.Errorf("the verifier %q can record decisions only in its own name", verifier)
	case d.Supervision != nil || d.Question:
		return errors.New("only the authority records supervision and questions")
	case !api.DecisionID.Matches(d.ID) || !api.DelegationID.Matches(d.Delegation) || d.Agent == "" || d.Time.Unix() <= 0:
		return errors.New("it lacks its id, time, delegation or agent")
	case (d.Verdict != Allowed || d.Reason+d.Argument+d.Keyword != "" || d.Overrules) && (d.Verdict != Denied || d.Reason == ""):
		return errors.New("it must be allowed, or denied with a reason")
	case d.Onward && d.Verdict != Allowed:
		return errors.New("only an allowed call can go onward")
	case slices.ContainsFunc(texts, long) || len(d.Scope) > maxScopes || len(d.Subject) > maxSubjectBytes || len(d.Proof) > maxProofBytes:
		return errors.New("a field is too long")
	case d.Micros < 0 || strings.Contains(d.Agent+d.Subject+d.Tool, "\x00") || (d.Trace != api.Trace{} && !d.Traced()):
		return errors.New("a field is malformed")
	}
	return nil
}
