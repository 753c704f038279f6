package supervise

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// look is one person's look at requests. It finds them only through seen.
type look struct {
	*counter
	by    authority.Requester
	asker voter
	seen  store.Seen

	delegations map[string]store.Delegation
	plans       map[string]map[api.ApprovalState]int
	// windows has unsupervisedUntil for each plan.
	windows map[string]time.Time
}

func (s *Supervisor) look(ctx context.Context, by authority.Requester) (*look, error) {
	r := s.a.Store.Read(ctx)
	asker, err := s.asker(r, by)
	return s.lookAs(r, by, asker), err
}

func (s *Supervisor) lookAs(r store.Reader, by authority.Requester, asker voter) *look {
	viewer := asker.Viewer
	viewer.Operator = viewer.Operator && !by.Own
	return &look{s.newCounter(r), by, asker, r.SeenBy(viewer), map[string]store.Delegation{}, map[string]map[api.ApprovalState]int{}, map[string]time.Time{}}
}

// Approvals shows people the requests that they may see, with their real arguments.
func (s *Supervisor) Approvals(ctx context.Context, by authority.Requester, q api.ApprovalQuery) (list api.ApprovalList, err error) {
	l, err := s.look(ctx, by)
	switch {
	case err != nil:
		return list, err
	case q.ID != "":
		return l.show(q.ID)
	case q.Before != "" && !api.ApprovalID.Matches(q.Before):
		return list, api.InvalidRequest.Errorf("before is not a request's id")
	}
	if list, err = l.page(q); err == nil && q.Before == "" {
		list.Standing, err = l.allStanding()
	}
	return list, err
}

// page ends early once its arguments are long.
func (l *look) page(q api.ApprovalQuery) (list api.ApprovalList, err error) {
	for before, size := cmp.Or(q.Before, "~"), 0; ; {
		rows, err := l.seen.Approvals(q.Ended, before, pageSize)
		if err != nil {
			return list, err
		}
		for _, a := range rows {
			if len(list.Approvals) == pageSize || size > maxPageArgs {
				list.Next = before
				return list, nil
			}
			shown, err := l.describe(a)
			if err != nil {
				return list, err
			}
			if before = a.ID; q.Ended || shown.State == api.Pending {
				list.Approvals, size = append(list.Approvals, shown), size+len(shown.Args)
			}
		}
		if len(rows) < pageSize {
			return list, nil
		}
	}
}

// Pending counts the requests that the asker sees waiting for an answer, a plan as one.
// Every page shows it, so it stops at 100.
func (s *Supervisor) Pending(ctx context.Context, by authority.Requester) (int, error) {
	l, err := s.look(ctx, by)
	if api.AccessDenied.Is(err) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	pending := map[string]bool{}
	for limit := 2 * maxPending; ; limit *= 8 {
		open, err := l.seen.Open(s.a.Now().UnixMilli(), limit)
		for i := 0; i < len(open) && len(pending) < maxPending && err == nil; i++ {
			var waits bool
			if waits, err = l.waits(open[i]); waits {
				pending[open[i].ID] = true
			}
		}
		if len(pending) == maxPending || len(open) < limit || err != nil {
			return len(pending), err
		}
	}
}

// waits reports whether a request, or a call of a plan that the asker sees, is pending.
func (l *look) waits(open store.OpenRequest) (bool, error) {
	if !open.MayHaveApproved {
		return true, nil
	}
	rows, err := l.seen.ApprovalsOf(open.ID)
	for _, a := range rows {
		if _, t, err := l.weigh(a); err != nil || t.State == api.Pending {
			return err == nil, err
		}
	}
	return false, err
}

func (l *look) show(id string) (api.ApprovalList, error) {
	rows, _, err := findAmong(l.seen, l.r, id)
	if err != nil {
		return api.ApprovalList{}, err
	}
	return l.describeAll(rows)
}

func (l *look) describeAll(rows []store.Approval) (list api.ApprovalList, err error) {
	list.Approvals = make([]api.Approval, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		list.Approvals[i], err = l.describe(rows[i])
	}
	return list, err
}

func (l *look) describe(a store.Approval) (shown api.Approval, err error) {
	d, t, err := l.weigh(a)
	if err != nil {
		return shown, err
	}
	a.Subject = cmp.Or(d.Subject, a.Subject)
	shown = api.Approval{
		ID: a.ID, Plan: a.Plan, State: t.State, Delegation: a.Delegation, Name: d.Name, Agent: d.Agent, Lead: a.Lead,
		Subject: a.Subject, Intent: d.Intent, Tool: a.Tool, Scope: strings.Fields(a.Scope), Why: a.Why, Needed: a.Needed, Demands: t.Demands,
		DeniedBy: a.DeniedBy, Note: a.Note, Created: store.Time(a.CreatedMS), Expires: store.Time(a.ExpiresMS),
	}
	if a.Plan != "" {
		if shown.PlanStates, err = l.states(a.Plan); err != nil {
			return shown, err
		}
		for _, calls := range shown.PlanStates {
			shown.Calls += calls
		}
		if _, known := l.windows[a.Plan]; !known {
			if l.windows[a.Plan], err = l.unsupervisedUntil(a); err != nil {
				return shown, err
			}
		}
		shown.UnsupervisedUntil = l.windows[a.Plan]
	}
	if !t.State.IsOpen() {
		shown.Standing = a.Standing
		shown.Approved, shown.Signed, err = l.hadApproved(a)
		return shown, err
	}
	for _, by := range t.By {
		shown.Approved = append(shown.Approved, by.Name)
	}
	if as := l.asker.askedAs(a); len(as) > 0 && !l.asker.inChain(d, l.by) {
		shown.MayApprove, shown.AsSubject = true, slices.Contains(as, api.BySubject)
	}
	shown.Standing, shown.Signed = t.throughStanding(), t.signed()
	shown.Args, err = l.s.argsOf(l.r, a.ID)
	return shown, err
}

// hadApproved names all who approved a request that has ended, whether or not they would still count, and those of them who signed.
func (l *look) hadApproved(a store.Approval) (names, signed []string, err error) {
	for did := range strings.FieldsSeq(a.ApprovedBy) {
		v, err := l.voter(did)
		if err != nil {
			return nil, nil, err
		}
		if a.Passkeys[did] != "" && !slices.Contains(a.Signed, v.name) {
			signed = append(signed, v.name)
		}
		if !slices.Contains(names, v.name) && !slices.Contains(a.Standing, v.name) {
			names = append(names, v.name)
		}
	}
	return append(names, a.Standing...), append(signed, a.Signed...), nil
}

// weigh returns a request's tally and its delegation.
func (l *look) weigh(a store.Approval) (d store.Delegation, t tally, err error) {
	if d, err = l.delegation(a.Delegation); err == nil {
		t, err = l.count(a, d)
	}
	return d, t, err
}

// delegation is zero once retention has removed it.
func (l *look) delegation(id string) (d store.Delegation, err error) {
	d, known := l.delegations[id]
	if !known {
		if d, err = l.r.Delegation(id); err != nil && !isMissing(err) {
			return d, err
		}
		l.delegations[id] = d
	}
	return d, nil
}

// states counts all the calls of a plan by state, also those that the asker does not see.
func (l *look) states(id string) (map[api.ApprovalState]int, error) {
	if states, known := l.plans[id]; known {
		return states, nil
	}
	rows, err := l.r.ApprovalsOf(id)
	if err != nil {
		return nil, err
	}
	states := map[api.ApprovalState]int{}
	for _, a := range rows {
		_, t, err := l.weigh(a)
		if err != nil {
			return nil, err
		}
		states[t.State]++
	}
	l.plans[id] = states
	return states, nil
}
