package console

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// review is a request or a plan, as someone who may answer it sees it.
type review struct {
	ID    string
	First api.Approval
	Calls []reviewedCall
	// Approvable and Deniable count the calls that this person can still answer so.
	Approvable, Deniable int
	// OnlyDeny is set for a user who is shown their agent's request, but is not asked.
	OnlyDeny bool
	// SeesAgent is false for someone who is asked as a member of a group, and has no role.
	SeesAgent bool
	// Hidden is set if an argument has characters that are spelled out.
	Hidden bool
	// Unsupervised is when a denial of one of these calls is sure to hold, if that is not yet.
	Unsupervised time.Time
	// NeedsPasskey says that passkeys are required, and the visitor has none.
	NeedsPasskey bool
	// Form is what was sent with a Problem, and otherwise what is prefilled.
	Form    url.Values
	Problem *api.Error
}

func (r review) IsPlan() bool                 { return r.ID == r.First.Plan }
func (r review) User() string                 { return userOf(r.First) }
func (r review) States() []wording.StateCount { return wording.PlanStates(r.First) }
func (r review) Final() bool                  { return r.Unsupervised.IsZero() }

// Unseen counts a plan's calls that ask only others.
func (r review) Unseen() int { return r.First.Calls - len(r.Calls) }

// News is what someone must learn even while their typing holds the page's updates back.
func (r review) News() string {
	if i := slices.IndexFunc(r.Calls, func(c reviewedCall) bool { return c.DeniedBy != "" }); i >= 0 && r.IsPlan() {
		return r.Calls[i].DeniedBy + " said no to a call of this plan."
	} else if i >= 0 {
		return r.First.DeniedBy + " said no to this call."
	} else if r.Expires().IsZero() {
		return "Nothing here waits for an answer any more."
	}
	return ""
}

// LimitRows fits the field to its text.
func (r review) LimitRows() int { return min(strings.Count(r.Form.Get("limits"), "\n")+2, 16) }

// Expires is when the first waiting call does, or zero.
func (r review) Expires() time.Time {
	if i := slices.IndexFunc(r.Calls, func(c reviewedCall) bool { return c.State == api.Pending }); i >= 0 {
		return r.Calls[i].Expires
	}
	return time.Time{}
}

type reviewedCall struct {
	api.Approval
	Number     int
	Arguments  []argument
	CanApprove bool
}

func (c reviewedCall) StateInWords() string { return wording.State(c.Approval) }
func (c reviewedCall) Asks() []string       { return wording.Demands(c.Approval) }
func (c reviewedCall) Voters() string       { return wording.Voters(c.Approval, c.Approved) }

func (c *Console) approval(v *visit) error { return c.showReview(v, nil) }

func (c *Console) showReview(v *visit, problem *api.Error) error {
	r := review{ID: v.r.PathValue("id"), Form: v.r.PostForm, Problem: problem}
	list, err := c.s.Approvals(v.ctx, v.by, api.ApprovalQuery{ID: r.ID})
	if err != nil {
		return err
	}
	if c.s.PasskeysRequired {
		keys, err := c.keeper.Own(v.ctx, v.by)
		if r.NeedsPasskey = len(keys) == 0; err != nil {
			return err
		}
	}
	r.First, r.OnlyDeny = list.Approvals[0], !slices.ContainsFunc(list.Approvals, func(a api.Approval) bool { return a.MayApprove })
	r.SeesAgent = !v.by.Own || r.First.Subject == v.by.Person
	for i, a := range list.Approvals {
		call := reviewedCall{Approval: a, Number: i + 1}
		if call.Arguments, err = arguments(a.Args); err != nil {
			return err
		}
		if call.CanApprove = a.State == api.Pending && a.MayApprove && !slices.Contains(a.Approved, v.name()); call.CanApprove {
			r.Approvable++
		}
		if a.State.IsOpen() {
			r.Deniable++
		}
		if (a.State.IsOpen() || a.State == api.Denied) && a.UnsupervisedUntil.After(r.Unsupervised) {
			r.Unsupervised = a.UnsupervisedUntil
		}
		r.Calls = append(r.Calls, call)
		r.Hidden = r.Hidden || slices.ContainsFunc(call.Arguments, argument.hides)
	}
	p := page{Name: "approval", Title: "Approval", Section: "approvals", Refresh: usualRefresh}
	if problem != nil {
		p.status, p.Refresh = problem.Status, 0
	} else if r.First.Plan == "" && len(r.First.Scope) == 0 && bytes.HasPrefix(r.First.Args, []byte("{")) {
		r.Form = url.Values{"limits": {exactLimits(r.Calls[0].Arguments, 0)}}
	}
	return c.show(v, p, r)
}

// name is how a request lists the visitor among those who approve it.
func (v *visit) name() string {
	if v.operator.Name == "" && v.person != nil {
		return v.person.Subject
	}
	return v.operator.Name
}
