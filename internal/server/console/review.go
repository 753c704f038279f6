package console

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/console/display"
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
	// Form is what was sent, if that was refused, and otherwise what is prefilled.
	Form url.Values
}

func (r review) IsPlan() bool                 { return r.ID == r.First.Plan }
func (r review) User() string                 { return userOf(r.First) }
func (r review) States() []wording.StateCount { return wording.PlanStates(r.First) }
func (r review) Final() bool                  { return r.Unsupervised.IsZero() }

// Unseen counts a plan's calls that ask only others.
func (r review) Unseen() int { return r.First.Calls - len(r.Calls) }

// News is what someone must learn even while their typing holds the page's updates back.
func (r review) News() string {
	var deniers []string
	for _, c := range r.Calls {
		if c.DeniedBy != "" {
			deniers = append(deniers, c.DeniedBy)
		}
	}
	switch denied := len(deniers); {
	case denied > 0 && r.IsPlan():
		slices.Sort(deniers)
		return strings.Join(slices.Compact(deniers), " and ") + " said no to " + display.Count(denied, "call", "calls") + " of this plan."
	case denied > 0:
		return deniers[0] + " said no to this call."
	case r.Expires().IsZero():
		return "Nothing here waits for an answer any more."
	}
	return ""
}

// refusal says that no part of an answer counted, and names calls as the page does.
func (r review) refusal(problem *api.Error) *api.Error {
	told := nothingWas("approved or denied", problem)
	for _, c := range r.Calls {
		name := "a call of " + c.Tool
		if !r.IsPlan() {
			name = "this call"
		} else if r.Unseen() == 0 {
			name = "call " + strconv.Itoa(c.Number)
		}
		told.Message = strings.ReplaceAll(told.Message, c.ID, name)
	}
	if r.IsPlan() && r.Deniable > 0 && api.Conflict.Is(problem) {
		told.Hint = "The other calls are as they were. Send your answers again."
	}
	return told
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
	Arguments  []display.Argument
	CanApprove bool
}

func (c reviewedCall) StateInWords() string { return wording.State(c.Approval) }
func (c reviewedCall) Asks() []string       { return wording.Demands(c.Approval) }
func (c reviewedCall) Voters() string       { return wording.Voters(c.Approval, c.Approved) }

func (c *Console) approval(v *visit) error { return c.showReview(v, nil) }

func (c *Console) showReview(v *visit, problem *api.Error) error {
	r := review{ID: v.r.PathValue("id"), Form: v.r.PostForm}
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
		if call.Arguments, err = display.Arguments(a.Args); err != nil {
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
		r.Hidden = r.Hidden || slices.ContainsFunc(call.Arguments, display.Argument.Hides)
	}
	p := page{Name: "approval", Title: "Approval", Section: "approvals", Refresh: usualRefresh}
	if problem != nil {
		p.Problem = r.refusal(problem)
	} else if r.First.Plan == "" && len(r.First.Scope) == 0 && bytes.HasPrefix(r.First.Args, []byte("{")) {
		r.Form = url.Values{"limits": {display.ExactLimits(r.Calls[0].Arguments)}}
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
