package verify

import (
	"context"
	"fmt"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// Label says what a tool exposes its caller's tree to, for the Rule of Two.
type Label string

// The labels. Where a lead has the rule on, a call that gives its tree all
// three needs a person's approval.
const (
	UntrustedInput Label = "untrusted_input"
	SensitiveData  Label = "sensitive_data"
	ExternalEffect Label = "external_effect"
)

const (
	// superviseTimeout outlasts the locks that a frozen replica can hold.
	superviseTimeout = 10 * time.Second
	// maxSupervisedArgs fits the authority's limit on a request, in base64.
	maxSupervisedArgs = 2 << 20
)

// supervise has the authority decide too. It charges, and records the decision.
func (v *Verifier) supervise(caller *Caller, attempt *attempt, call Call) *Error {
	if len(call.Args)+len(call.Unchecked) > maxSupervisedArgs {
		return refuse(ReasonTooLarge, fmt.Sprintf("a supervised call's arguments are limited to %d bytes", maxSupervisedArgs), "send less at once")
	}
	request := api.Supervision{
		Decision: caller.Decision, Token: string(caller.token.Compact), Proof: attempt.Proof,
		Scope: call.Scope, Tool: call.Tool, Tier: call.Tier, Args: call.Args, Definition: call.Definition,
		Unchecked: call.Unchecked, Modifiable: call.Modifiable, OmitProof: v.recorder.OmitProofs,
	}
	for _, label := range call.Labels {
		request.Labels = append(request.Labels, string(label))
	}
	ctx, cancel := context.WithTimeout(caller.ctx, superviseTimeout)
	defer cancel()
	ruling, err := client.CallHedged(ctx, v.client, api.Supervise, request)
	if api.InvalidRequest.Is(err) {
		return refuse(ReasonUnavailable, "the authority cannot rule on the call: "+err.Error(), "")
	}
	if err != nil || ruling.Decision != caller.Decision {
		return refuse(ReasonUnavailable, "the call needs the authority's decision, and the authority did not give one", hintRetry)
	}
	attempt.recorded, attempt.allowed = true, ruling.Reason == ""
	if ruling.Reason != "" {
		return &Error{Reason: Reason(ruling.Reason), Message: ruling.Message, Hint: ruling.Hint, Approval: ruling.Approval}
	}
	if ruling.Args == nil {
		return nil
	}
	// Only here can the new arguments' links be followed.
	modified := attempt.Call
	modified.Args, caller.Args = ruling.Args, ruling.Args
	return grantRefusal(caller.token.Grant.Allows(modified))
}
