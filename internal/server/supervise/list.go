package supervise

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Approvals shows approvers the requests, with their real arguments.
func (s *Supervisor) Approvals(ctx context.Context, by authority.Requester, q api.ApprovalQuery) (list api.ApprovalList, err error) {
	r := s.a.Store.Read(ctx)
	if _, err := authority.Operator(r, by, MayApprove); err != nil {
		return list, err
	}
	if q.ID != "" {
		return s.show(r, q.ID)
	}
	if q.Before != "" && !api.ApprovalID.Matches(q.Before) {
		return list, api.InvalidRequest.Errorf("before is not a request's id")
	}
	rows, err := r.Approvals(q.Ended, cmp.Or(q.Before, "~"), pageSize)
	if err != nil {
		return list, err
	}
	if list.Approvals, err = s.describeAll(r, rows, maxPageArgs); err != nil {
		return list, err
	}
	if shown := len(list.Approvals); shown == pageSize || shown < len(rows) {
		list.Next = rows[shown-1].ID
	}
	if !q.Ended {
		list.Approvals = slices.DeleteFunc(list.Approvals, func(a api.Approval) bool { return a.State != api.Pending })
	}
	if q.Before == "" {
		list.Standing, err = s.allStanding(r)
	}
	return list, err
}

func (s *Supervisor) allStanding(r store.Reader) (shown []api.Standing, err error) {
	standing, err := r.AllStanding(s.a.Now().UnixMilli(), 100*pageSize)
	if err != nil {
		return nil, err
	}
	for _, st := range standing {
		operator, err := r.Party(st.Operator)
		if err != nil {
			return nil, err
		}
		if MayApprove.HeldBy(operator) {
			shown = append(shown, describeStanding(st, operator.Name))
		}
	}
	return shown, nil
}

func (s *Supervisor) show(r store.Reader, id string) (list api.ApprovalList, err error) {
	rows, _, err := find(r, id)
	if err == nil {
		list.Approvals, err = s.describeAll(r, rows, math.MaxInt) // a plan is answered as a whole
	}
	return list, err
}

// describeAll leaves out the rest once their arguments are over maxArgs bytes.
func (s *Supervisor) describeAll(r store.Reader, rows []store.Approval, maxArgs int) ([]api.Approval, error) {
	described := make([]api.Approval, 0, len(rows))
	var size int
	for _, a := range rows {
		d, err := r.Delegation(a.Delegation)
		if err != nil && !isMissing(err) { // retention may have removed it
			return nil, err
		}
		shown := api.Approval{
			ID: a.ID, Plan: a.Plan, State: s.stateOf(a, d), Delegation: a.Delegation, Name: d.Name, Agent: d.Agent, Lead: a.Lead,
			Subject: d.Subject, Intent: d.Intent, Tool: a.Tool, Scope: strings.Fields(a.Scope), Why: a.Why, Needed: a.Needed,
			DeniedBy: a.DeniedBy, Note: a.Note, Created: store.Time(a.CreatedMS), Expires: store.Time(a.ExpiresMS),
		}
		if isOpen(shown.State) {
			if shown.Args, err = s.argsOf(r, a.ID); err != nil {
				return nil, err
			}
		}
		for voter := range strings.FieldsSeq(a.ApprovedBy) {
			operator, err := r.Party(voter)
			if err != nil {
				return nil, err
			}
			if MayApprove.HeldBy(operator) || !isOpen(shown.State) { // or it no longer counts
				shown.Approved = append(shown.Approved, operator.Name)
			}
		}
		described = append(described, shown)
		if size += len(shown.Args); size > maxArgs {
			break
		}
	}
	return described, nil
}

// argsOf returns nil for a request that has just ended.
func (s *Supervisor) argsOf(r store.Reader, id string) ([]byte, error) {
	sealed, err := r.SealedArgs(id)
	if err != nil || len(sealed) == 0 {
		return nil, err
	}
	return s.a.Vault.Unseal(id, sealed)
}

func describeStanding(st store.Standing, by string) api.Standing {
	shown := api.Standing{ID: st.ID, Lead: st.Lead, Tool: st.Tool, By: by, Expires: store.Time(st.ExpiresMS)}
	if st.Limit != "" {
		shown.Limit = []byte(st.Limit)
	}
	return shown
}
