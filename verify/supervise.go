package verify

import (
	"context"
	"fmt"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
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

// superviseTimeout outlasts the locks that a frozen replica can hold.
const superviseTimeout = 10 * time.Second

// supervise has the authority decide too. It charges for the call and records its
// ruling, which is returned. Without one, there is a refusal.
func (v *Verifier) supervise(ctx context.Context, sender check.Sender, attempt event.Attempt, call Call, demand grant.Demand) (api.Ruling, *api.Refusal) {
	if len(call.Args)+len(call.Unchecked) > api.MaxSupervisedArgs {
		return api.Ruling{}, api.Refuse(api.ReasonTooLarge, fmt.Sprintf("a supervised call's arguments are limited to %d bytes", api.MaxSupervisedArgs), "send less at once")
	}
	request := api.Supervision{
		Decision: attempt.ID, Token: string(sender.Token.Compact), Proof: sender.Proof.Compact,
		Scope: call.Scope, Tool: call.Tool, Tier: call.Tier, Args: call.Args, Definition: call.Definition,
		Unchecked: call.Unchecked, Ambiguous: call.Ambiguous, Modifiable: call.Modifiable,
		OmitProof: v.config.Recording.OmitProofs, Demand: api.NewDemand(demand),
	}
	for _, label := range call.Labels {
		request.Labels = append(request.Labels, string(label))
	}
	ctx, cancel := context.WithTimeout(ctx, superviseTimeout)
	defer cancel()
	ruling, err := client.CallHedged(ctx, v.client.Tracing(attempt.Trace), api.Supervise, request)
	if api.InvalidRequest.Is(err) {
		return api.Ruling{}, api.Refuse(api.ReasonUnavailable, "the authority cannot rule on the call: "+err.Error(), "")
	}
	if err != nil || ruling.Decision != attempt.ID {
		return api.Ruling{}, api.Refuse(api.ReasonUnavailable, "the call needs the authority's decision, and the authority did not give one", check.HintRetry)
	}
	return ruling, nil
}

// modified holds the grant to the arguments that policy put in the call's place.
// Only here can their links be followed.
func modified(verdict check.Verdict, args []byte) check.Verdict {
	changed := verdict.WithArgs(args)
	if changed.DemandByLinks() > verdict.DemandByLinks() {
		return changed.Unless(api.UnmetDemand())
	}
	return changed
}
