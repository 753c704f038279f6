package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/holder"
	"github.com/mandat/mandat/verify"
)

// Call is a call of a tool that runs inside the agent's own process.
type Call struct {
	// Tool is the name that grants write after "host/".
	Tool string
	// Tier is critical if not stated.
	Tier   grant.Tier
	Args   []byte // a JSON object
	Labels []verify.Label
}

// Check asks the authority whether the agent may make a call, and has the
// decision recorded. It returns the arguments to run the tool with, which policy
// may have changed. After any error the tool must not run.
func (a *Agent) Check(ctx context.Context, call Call) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	var about api.ToolProperties
	for _, label := range call.Labels {
		about.Labels = append(about.Labels, string(label))
	}
	var args []byte
	if len(call.Args) > 0 {
		args = call.Args
	}
	question := api.NewEvaluation(a.DID().String(), call.Tool, api.CallProperties{Args: args, Tier: call.Tier}, about)
	for retried := false; ; retried = true {
		held, err := a.hold(ctx, 0)
		if err != nil {
			return nil, err
		}
		verdict, err := a.client.Evaluate(ctx, held.Token, question)
		ruling := verdict.Context
		if err != nil {
			return nil, public(err)
		}
		if retried || ruling.Reason != api.ReasonExpired {
			a.keep(ctx, call, held.ID, verdict)
		}
		switch {
		case verdict.Allowed && ruling.Args != nil:
			return ruling.Args, nil
		case verdict.Allowed:
			return call.Args, nil
		case ruling.Reason == api.ReasonExpired || ruling.Reason == api.ReasonRevoked:
			a.discard(held)
		}
		if retried || ruling.Reason != api.ReasonExpired {
			return nil, &Error{Code: "access_denied", Reason: verify.Reason(ruling.Reason), Message: ruling.Message, Hint: ruling.Hint, Approval: ruling.Approval}
		}
	}
}

// AwaitApproval waits for people to answer the request that a refusal named, or
// a plan. After nil, repeat the call exactly. A denial or expiry is an [*Error].
func (a *Agent) AwaitApproval(ctx context.Context, id string) error {
	return public(a.client.AwaitApproval(ctx, id))
}

// Wait returns when the agent's delegation is stopped or ends, with an [*Error]
// that says which. It returns another error if ctx ends, or if the authority
// stays out of reach for a lease, after which the delegation must count as over.
func (a *Agent) Wait(ctx context.Context) error {
	held, err := a.hold(ctx, 0)
	if err != nil {
		return err
	}
	request := api.WatchRequest{Delegation: held.ID}
	for sureUntil := time.Now().Add(tokenTimeout); ; {
		asked := time.Now()
		attempt, cancel := context.WithDeadline(ctx, sureUntil)
		reply, err := client.Call(attempt, a.client, api.Watch, request)
		cancel()
		switch err = public(err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case isRefusal(err):
			return err
		case err != nil && !holder.Wall().Before(sureUntil):
			return fmt.Errorf("cannot tell whether the delegation is stopped: %w", err)
		case err != nil:
			request.Wait = false
			client.Sleep(ctx, 100*time.Millisecond)
		case reply.State == api.Live:
			request.Wait, sureUntil = true, asked.Add(time.Duration(reply.Millis)*time.Millisecond)
		case reply.State == api.Ended:
			return &Error{Code: "access_denied", Reason: api.ReasonExpired, Message: "the delegation has ended"}
		default:
			return &Error{Code: "access_denied", Reason: api.ReasonRevoked, Message: "the delegation, or one above it, was revoked"}
		}
	}
}

// PlannedCall is one exact call in a plan.
type PlannedCall struct {
	Tool string // "VERIFIER/TOOL"
	Args []byte // a JSON object
}

// RequestPlan asks people to review a list of calls together, and returns the id
// for [Agent.AwaitApproval]. Once approved, each call can be made once.
func (a *Agent) RequestPlan(ctx context.Context, calls []PlannedCall) (string, error) {
	held, err := a.hold(ctx, 0)
	if err != nil {
		return "", err
	}
	request := api.PlanRequest{Token: held.Token}
	for _, call := range calls {
		planned := api.PlannedCall{Tool: call.Tool}
		if len(call.Args) > 0 {
			planned.Args = call.Args
		}
		request.Calls = append(request.Calls, planned)
	}
	list, err := client.Call(ctx, a.client, api.RequestPlan, request)
	if err != nil {
		return "", public(err)
	}
	if len(list.Approvals) == 0 {
		return "", errors.New("the authority opened no request")
	}
	return list.Approvals[0].Plan, nil
}
