package api

import (
	"crypto/rand"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
)

// The host verifier's endpoints, from OpenID AuthZEN.
const (
	EvaluationPath = "/access/v1/evaluation"
	AuthZENPath    = "/.well-known/authzen-configuration"
)

// QuestionPath takes an [Evaluation] of a call that is not made yet. It charges
// nothing, and uses up no approval.
const QuestionPath = "/v1/decisions/ask"

// Supervise is a verifier's route for a call under a supervised token. Watch is
// an agent's, and is held open while its delegation lives.
var (
	Supervise = Route[Supervision, Ruling]{"/v1/decisions/supervise"}
	Watch     = Route[WatchRequest, WatchReply]{"/v1/delegations/watch"}
)

// Labels are what the Rule of Two counts.
var Labels = []string{"untrusted_input", "sensitive_data", "external_effect"}

// MaxSupervisedArgs fits the authority's limit on a request, in base64.
const MaxSupervisedArgs = 2 << 20

// Supervision is a call whose sender the verifier has identified.
type Supervision struct {
	// Decision is the attempt's id: asked again, the authority answers alike
	// and charges nothing more.
	Decision   string     `json:"decision"`
	Token      string     `json:"token"`
	Proof      string     `json:"proof"`
	Scope      []string   `json:"scope,omitempty"`
	Tool       string     `json:"tool,omitzero"` // without "VERIFIER/"
	Tier       grant.Tier `json:"tier,omitzero"`
	Args       []byte     `json:"arguments,omitempty"`
	Labels     []string   `json:"labels,omitempty"`
	Definition string     `json:"definition,omitzero"`
	// Unchecked and Modifiable are as in verify.Call.
	Unchecked  string `json:"unchecked,omitzero"`
	Modifiable bool   `json:"modifiable,omitzero"`
	// Ambiguous is too. An authority that would ignore it refuses the unknown member.
	Ambiguous []string `json:"ambiguous,omitempty"`
	// OmitProof keeps Proof, which is still checked, out of the record.
	OmitProof bool   `json:"omit_proof,omitzero"`
	Demand    Demand `json:"demand,omitzero"`
}

// Demand is what the asker finds that the grant demands. Links can make it pick
// another case than the authority would, which takes the greater of the two.
type Demand struct {
	Confirm   bool `json:"confirm,omitzero"`
	Approvals int  `json:"approvals,omitzero"`
}

// NewDemand returns d as it travels.
func NewDemand(d grant.Demand) Demand {
	if d == grant.Confirm {
		return Demand{Confirm: true}
	}
	return Demand{Approvals: d.Approvals()}
}

// Value returns d in a grant's terms.
func (d Demand) Value() grant.Demand {
	if d.Confirm && d.Approvals <= 0 {
		return grant.Confirm
	}
	return grant.Approvals(d.Approvals)
}

// Ruling is the authority's recorded decision, as it travels. It is a yes if it
// holds no part of a refusal.
type Ruling struct {
	Decision string `json:"decision,omitzero"`
	Reason   string `json:"reason,omitzero"`
	Message  string `json:"message,omitzero"`
	Hint     string `json:"hint,omitzero"`
	Approval string `json:"approval,omitzero"`
	URL      string `json:"url,omitzero"`
	// Confirm says that the call may run if the host's user says yes.
	Confirm bool `json:"confirm,omitzero"`
	// Args is set if policy modified the arguments. The tool must get these.
	Args jsontext.Value `json:"arguments,omitzero"`
}

// Refusal returns nil for a yes.
func (r Ruling) Refusal() *Refusal {
	if r.Decision != "" && r.Reason+r.Message+r.Hint+r.Approval == "" {
		return nil
	}
	return &Refusal{Reason: r.Reason, Message: r.Message, Hint: r.Hint, Decision: r.Decision, Approval: r.Approval, URL: r.URL}
}

// Evaluation is an AuthZEN request: may this agent call this tool?
type Evaluation struct {
	Subject  Entity[None]           `json:"subject"`
	Action   Action                 `json:"action"`
	Resource Entity[ToolProperties] `json:"resource"`
	Context  Circumstances          `json:"context,omitzero"`
}

// Circumstances are an AuthZEN request's context.
type Circumstances struct {
	// IdempotencyKey, if set, lets the same question be sent again at no further
	// charge. X-Request-ID would not do: no proof covers it, and tracing gives
	// one to many requests.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
	// Refused is the reason for which the asker will not run the call, whatever
	// the answer. It is for the record, where it overrules an earlier copy's yes.
	Refused string `json:"refused,omitzero"`
	// CanConfirm says that the asker can put a grant's `confirm` to its user.
	CanConfirm bool   `json:"can_confirm,omitzero"`
	Demand     Demand `json:"demand,omitzero"`
}

// Entity is an AuthZEN subject or resource.
type Entity[Properties any] struct {
	Type       string     `json:"type"`
	ID         string     `json:"id"`
	Properties Properties `json:"properties,omitzero"`
}

// ToolProperties describe a tool.
type ToolProperties struct {
	Labels     []string `json:"labels,omitempty"`
	Definition string   `json:"definition,omitzero"`
}

// Action is an AuthZEN action.
type Action struct {
	Name       string         `json:"name"`
	Properties CallProperties `json:"properties,omitzero"`
}

// CallProperties describe a call.
type CallProperties struct {
	Args  jsontext.Value `json:"arguments,omitzero"`
	Tier  grant.Tier     `json:"tier,omitzero"`
	Scope []string       `json:"scope,omitempty"`
}

// The one action, on the one type of resource, that a grant can allow.
const (
	CallAction   = "call"
	ToolResource = "tool"
)

// NewEvaluation asks about one call. The tool is "host/TOOL" or just "TOOL".
func NewEvaluation(agent, tool string, call CallProperties, about ToolProperties) Evaluation {
	return Evaluation{
		Entity[None]{Type: "agent", ID: agent}, Action{CallAction, call}, Entity[ToolProperties]{ToolResource, tool, about},
		Circumstances{IdempotencyKey: rand.Text()},
	}
}

// Verdict is an AuthZEN response.
type Verdict struct {
	Allowed bool   `json:"decision"`
	Context Ruling `json:"context"`
}

// WatchRequest names a delegation that the caller holds, or is above.
type WatchRequest struct {
	Delegation string `json:"delegation"`
	Wait       bool   `json:"wait,omitzero"`
}

// WatchReply says how a delegation stands, and for how long to believe it.
type WatchReply struct {
	State  State `json:"state"`
	Millis int64 `json:"lease_ms"`
}
