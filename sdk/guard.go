package sdk

import (
	"context"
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
	return a.decide(ctx, call, false)
}

// Ask returns nil if [Agent.Check] would allow a call now, and otherwise its
// error. If the call needs approval, people are asked. It charges no budget and
// uses up no approval, and so it allows nothing: the call still needs Check.
func (a *Agent) Ask(ctx context.Context, call Call) error {
	_, err := a.decide(ctx, call, true)
	return err
}

func (a *Agent) decide(ctx context.Context, call Call, onlyAsking bool) ([]byte, error) {
	send := a.client.Evaluate
	if onlyAsking {
		send = a.client.Question
	}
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
		verdict, err := send(ctx, held.Token, question)
		ruling := verdict.Context
		if err != nil {
			return nil, public(err)
		}
		final := retried || ruling.Reason != api.ReasonExpired
		if final && (!onlyAsking || !verdict.Allowed) { // in a journal, a yes is a call that ran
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
		if final {
			return nil, &Error{Code: "access_denied", Reason: verify.Reason(ruling.Reason), Message: ruling.Message, Hint: ruling.Hint, Approval: ruling.Approval, URL: ruling.URL}
		}
	}
}

// AwaitApproval waits for people to answer the request that a refusal named, or
// a plan. After nil, repeat the call exactly. A denial or expiry is an [*Error],
// even of one call in a plan: [Agent.AwaitPlan] tells them apart.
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

// Watch returns a context that ends when [Agent.Wait] returns, with that error as
// its [context.Cause]. Run the agent's work under it, and call cancel afterwards.
func (a *Agent) Watch(ctx context.Context) (_ context.Context, cancel context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	go func() { end(a.Wait(ctx)) }()
	return ctx, func() { end(nil) }
}
