package sdk

import (
	"context"
	"errors"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// PlannedCall is one exact call in a plan.
type PlannedCall struct {
	Tool string // "VERIFIER/TOOL"
	Args []byte // a JSON object
}

// RequestPlan asks people to review a list of calls together, and returns the id
// for [Agent.AwaitPlan]. An approved call can be made once, and a denied one is
// refused even if it needs no approval.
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
	if !held.Claims.Supervised { // the next token will be, so that a denial holds
		a.discard(held)
	}
	if err != nil {
		return "", public(err)
	}
	if len(list.Approvals) == 0 {
		return "", errors.New("the authority opened no request")
	}
	return list.Approvals[0].Plan, nil
}

// Answer is how one call of a plan was answered.
type Answer struct {
	ID   string // of the call's own request
	Tool string
	// State is "approved", "used" (already made), "denied", "expired" or "cancelled".
	State string
	// Note is what the person who denied the call wrote.
	Note string
}

// Approved reports whether the call is approved and not yet made.
func (a Answer) Approved() bool { return a.State == string(api.Approved) }

// AwaitPlan waits until every call of a plan has its answer, and returns them in
// the plan's order. A denial is an answer, not an error.
func (a *Agent) AwaitPlan(ctx context.Context, id string) ([]Answer, error) {
	status, err := a.client.AwaitAnswers(ctx, id)
	if err != nil {
		return nil, public(err)
	}
	if len(status.Calls) == 0 {
		return nil, errors.New("the authority is too old to give an answer for each call")
	}
	answers := make([]Answer, len(status.Calls))
	for i, call := range status.Calls {
		answers[i] = Answer{ID: call.ID, Tool: call.Tool, State: string(call.State), Note: call.Note}
	}
	return answers, nil
}
