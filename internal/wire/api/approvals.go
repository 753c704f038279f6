package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
)

// The routes for approvals: two for agents, the rest for people.
var (
	AwaitApproval = Route[ApprovalRef, ApprovalStatus]{"/v1/approvals/await"}
	RequestPlan   = Route[PlanRequest, ApprovalList]{"/v1/approvals/request"}

	Approvals = Route[ApprovalQuery, ApprovalList]{"/v1/approvals/list"}
	Answer    = Route[ApprovalAnswer, ApprovalList]{"/v1/approvals/answer"}
	Withdraw  = Route[ApprovalRef, None]{"/v1/approvals/withdraw"}
	Budgets   = Route[BudgetQuery, BudgetList]{"/v1/delegations/budgets"}
)

// The kinds of id that approvals have.
const (
	ApprovalID IDKind = "apr_"
	PlanID     IDKind = "pln_"
	StandingID IDKind = "sta_"
)

// ApprovalState says how a request stands.
type ApprovalState string

// A request is open while it is Pending or Approved.
const (
	Pending   ApprovalState = "pending"
	Approved  ApprovalState = "approved"
	Used      ApprovalState = "used"
	Denied    ApprovalState = "denied"
	Expired   ApprovalState = "expired"
	Cancelled ApprovalState = "cancelled" // its delegation is over
)

// IsOpen reports whether the call may yet be answered or made.
func (s ApprovalState) IsOpen() bool { return s == Pending || s == Approved }

// The words for approvers. A group's name follows ByGroup.
const (
	ByOperators = "operators"
	BySubject   = "subject"
	ByGroup     = "group:"
)

// Approval is a request to release one exact call.
type Approval struct {
	ID         string        `json:"id"`
	Plan       string        `json:"plan,omitzero"`
	State      ApprovalState `json:"state"`
	Delegation string        `json:"delegation"`
	Name       string        `json:"name"`
	Agent      string        `json:"agent"`
	Lead       string        `json:"lead"` // its name
	Subject    string        `json:"subject"`
	Intent     string        `json:"intent,omitzero"`
	// Tool is "VERIFIER/TOOL", or for a call that needs only scopes "VERIFIER/".
	Tool  string   `json:"tool"`
	Scope []string `json:"scope,omitempty"`
	// Args are kept only while the request is open.
	Args     jsontext.Value `json:"arguments,omitzero"`
	Why      string         `json:"why"`
	Needed   int            `json:"needed"`
	Approved []string       `json:"approved_by"`
	DeniedBy string         `json:"denied_by,omitzero"`
	Note     string         `json:"note,omitzero"`
	Created  time.Time      `json:"created"`
	Expires  time.Time      `json:"expires"`
	// Demands must each be met. Needed is the largest of them.
	Demands []Quorum `json:"demands,omitempty"`
	// Standing names those of Approved who count through a standing approval.
	Standing []string `json:"standing,omitempty"`
	// Signed names those of Approved whose approval a passkey signed.
	Signed []string `json:"signed,omitempty"`
	// Calls is the size of the request's plan, and PlanStates counts those calls by state.
	Calls      int                   `json:"calls,omitzero"`
	PlanStates map[ApprovalState]int `json:"plan_states,omitempty"`
	// UnsupervisedUntil is set while the tree may hold a token from before this plan, with
	// which a tool would run a call without asking the authority, and so in spite of a denial.
	UnsupervisedUntil time.Time `json:"unsupervised_until,omitzero"`
	// MayApprove says that the request is open, and that a demand includes whoever asks.
	MayApprove bool `json:"may_approve,omitzero"`
	// AsSubject says that a demand includes them as the subject, so their "always" covers only their own chains.
	AsSubject bool `json:"as_subject,omitzero"`
}

// Quorum is one demand of a request. It is met by the approvals of so many different people among its approvers.
type Quorum struct {
	Approvals int `json:"approvals"`
	// Approvers are "operators", "subject" and "group:NAME". There is at least one.
	Approvers grant.Approvers `json:"approvers"`
	// Approved names those who count toward it now, while the request is open.
	Approved []string `json:"approved_by,omitempty"`
}

// Standing is one person's approval, in advance, of a tool under one lead.
type Standing struct {
	ID      string         `json:"id"`
	Lead    string         `json:"lead"`
	Tool    string         `json:"tool"`
	Limit   jsontext.Value `json:"limit,omitzero"`
	By      string         `json:"by"`
	Expires time.Time      `json:"expires"`
	// Subject, if set, is the only one whose chains it covers.
	Subject     string `json:"subject,omitzero"`
	MayWithdraw bool   `json:"may_withdraw,omitzero"` // whoever asks
	// Signed says that a passkey signed it. Idle says that it does not count now: only its giver sees it then.
	Signed bool `json:"signed,omitzero"`
	Idle   bool `json:"idle,omitzero"`
}

// ApprovalList holds requests, newest first. Next, if set, is the following
// query's Before.
type ApprovalList struct {
	Approvals []Approval `json:"approvals"`
	Standing  []Standing `json:"standing,omitempty"`
	Next      string     `json:"next,omitzero"`
}

// ApprovalQuery asks for the pending requests and the standing approvals.
type ApprovalQuery struct {
	ID     string `json:"id,omitzero"` // just this request or plan
	Ended  bool   `json:"ended,omitzero"`
	Before string `json:"before,omitzero"`
}

// ApprovalRef names a request, a plan or a standing approval.
type ApprovalRef struct {
	ID string `json:"id"`
}

// ApprovalAnswer approves or denies a request, or all of a plan.
type ApprovalAnswer struct {
	ID      string  `json:"id"`
	Approve bool    `json:"approve"`
	Note    string  `json:"note,omitzero"`
	Always  *Always `json:"always,omitzero"`
	// Calls, if set, are the only calls of the plan that are answered, each in its own
	// way. Approve must then be false, and Note is for those that have none.
	Calls []CallAnswer `json:"calls,omitempty"`
	// Passkey signs the answer. The console sets it.
	Passkey *Assertion `json:"passkey,omitzero"`
}

// CallAnswer approves or denies one call of a plan.
type CallAnswer struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	Note    string `json:"note,omitzero"`
}

// Always makes an approval a standing one as well.
type Always struct {
	Seconds int64 `json:"seconds"`
	// Limit is a grant that must allow the call, too.
	Limit jsontext.Value `json:"limit,omitzero"`
	// SubjectOnly covers only the chains that act for the request's subject.
	SubjectOnly bool `json:"subject_only,omitzero"`
}

// PlanRequest asks for a list of calls to be reviewed together.
type PlanRequest struct {
	Token string        `json:"token"`
	Calls []PlannedCall `json:"calls"`
}

// PlannedCall is one exact call of "VERIFIER/TOOL".
type PlannedCall struct {
	Tool string         `json:"tool"`
	Args jsontext.Value `json:"arguments,omitzero"`
}

// BudgetQuery names delegations.
type BudgetQuery struct {
	Delegations []string `json:"delegations"`
}

// BudgetList maps a delegation to its budgets by name.
type BudgetList struct {
	Budgets map[string]map[string]Budget `json:"budgets"`
}

// Budget is a limit, and the least that is left of it anywhere up the chain.
type Budget struct {
	Limit string `json:"limit"`
	Left  string `json:"left"`
}
