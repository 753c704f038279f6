package supervise

import (
	"cmp"
	"context"
	"slices"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// RequestPlan opens a request for each of a list of calls, to be answered together.
func (s *Supervisor) RequestPlan(ctx context.Context, by authority.Requester, plan api.PlanRequest) (list api.ApprovalList, err error) {
	r := s.a.Store.Read(ctx)
	t, err := s.a.Tokens.Unfetched.Open(ctx, plan.Token, s.a.Now())
	switch {
	case api.Unavailable.Is(err):
		return list, err
	case t == nil || t.Holder != by.DID:
		return list, api.InvalidRequest.Errorf("the token is not one that this authority gave the caller")
	case len(plan.Calls) == 0 || len(plan.Calls) > maxPlanCalls:
		return list, api.InvalidRequest.Errorf("a plan has 1 to %d calls", maxPlanCalls)
	}
	if t, err = s.a.Tokens.WithGrant(ctx, t); err != nil {
		return list, err
	}
	id, wanted, size := api.PlanID.New(s.a.Now()), make([]request, len(plan.Calls)), 0
	for i, planned := range plan.Calls {
		var refusal *api.Refusal
		if wanted[i], refusal, err = s.planned(r, t, planned); err != nil {
			return list, err
		} else if refusal != nil {
			return list, asError(refusal, api.AccessDenied.Errorf("call %d: %s", i+1, refusal.Message))
		}
		if size += len(wanted[i].args); size > maxPlanArgs {
			return list, api.InvalidRequest.Errorf("the calls' arguments are over %d bytes together", maxPlanArgs).WithHint("split the plan")
		}
		// The order of a plan's calls is kept in their times.
		wanted[i].Plan, wanted[i].CreatedMS = id, wanted[0].CreatedMS+int64(i)
	}
	if s.Webhook != nil {
		wanted[0].NotifyMS = wanted[0].CreatedMS
	}
	err = s.a.Act(ctx, by, func(tx *store.Tx) error {
		refusal := check.Verifier{Stops: s.a.Stopped, Now: s.a.Now}.Stopped(t)
		_, err := tx.LockAccounts(store.Account{ID: t.Chain[0].ID, Until: int64(t.Chain[0].Ends)})
		for i := 0; i < len(wanted) && refusal == nil && err == nil; i++ {
			refusal, err = s.open(tx, by, wanted[i])
		}
		if refusal != nil {
			return asError(refusal, api.AccessDenied.Errorf("%s", refusal.Message))
		}
		return err
	})
	if err != nil {
		return list, err
	}
	return s.showPlan(r, id)
}

// planned works out what one call of a plan would need. Its verifier's URL, tier
// and labels are not known yet; the call itself is checked in full when it is made.
func (s *Supervisor) planned(r store.Reader, t *token.Token, planned api.PlannedCall) (request, *api.Refusal, error) {
	c := s.judge("", cmp.Or(t.Audience...), t, check.Call{Call: grant.Call{Tool: planned.Tool, Tier: t.Grant.Tier(), Args: planned.Args}})
	if err := c.validate(); err != nil {
		return request{}, nil, err
	}
	if err := s.prepare(r, c); err != nil || !c.verdict.Allowed() {
		return request{}, c.verdict.Refusal(), err
	}
	args, refusal := c.shown()
	if len(c.demands) == 0 {
		approvers := c.verdict.Approvers()
		if t.Subject == t.Lead() { // the call needs nobody, so the lack of a user must not refuse it
			approvers = slices.DeleteFunc(approvers, func(approver string) bool { return approver == api.BySubject })
		}
		c.demand(1, approvers, "the agent asks in advance")
	}
	wanted := s.newRequest(c, args)
	wanted.Tier = grant.Read // until the call is made
	var err error
	if wanted.Definition, err = r.LastDefinition(planned.Tool); isMissing(err) {
		wanted.Definition, err = store.UnknownDefinition, nil
	}
	if err != nil {
		return request{}, nil, err
	}
	rows, err := inTree(r, wanted)
	heed(&wanted.Approval, deniedAmong(rows))
	return wanted, refusal, err
}

func asError(refusal *api.Refusal, e *api.Error) error {
	return e.WithReason(refusal.Reason).WithHint("%s", refusal.Hint)
}

// showPlan returns a plan to the agent that made it.
func (s *Supervisor) showPlan(r store.Reader, id string) (api.ApprovalList, error) {
	rows, _, err := find(r, id)
	if err != nil {
		return api.ApprovalList{}, err
	}
	return s.lookAs(r, authority.Requester{}, voter{}).describeAll(rows)
}
