// Package check decides whether a call may run. A tool endpoint, the host
// verifier and supervision all go through it, in this order:
//
//  1. [Identify] finds who sent the request.
//  2. [Judge] asks the stop and the grant, and is the only source of a yes.
//  3. The authority's policy, budgets and approvals may take the yes back
//     ([Verdict.Unless]) or change the arguments ([Verdict.WithArgs]).
//  4. [Verdict.Recheck] asks the stop again where no stop can slip past: at an
//     endpoint after the decision is recorded, at the authority in the
//     transaction that records it. That instant is the admission.
//
// The package does no I/O. Keys, stops and the time are handed to it.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// Verifier is where a call is decided.
type Verifier struct {
	Name, Audience string
	// Stops returns one of package stop's errors if a chain may not act.
	Stops func(*stop.Chain) error
	Now   func() time.Time
}

// Call is what an identified agent asks for.
type Call struct {
	grant.Call
	// Method is the HTTP request's, if the call is one.
	Method string
	// Discovery lets a call that names no scope and no tool pass any grant.
	Discovery bool
	// Demand is the least that the call needs, by what an earlier check has seen.
	Demand grant.Demand
	// Refusal is set if the call could not be described in these terms.
	Refusal *api.Refusal
}

// ToolID names a verifier's tool as grants do. It is empty for no tool.
func ToolID(verifier, tool string) string {
	if tool == "" {
		return ""
	}
	return verifier + "/" + tool
}

// Verdict is the answer to one call. Its zero value denies, and none of its
// methods turns a no into a yes.
type Verdict struct {
	allowed bool
	refusal *api.Refusal
	demand  grant.Demand

	at    Verifier
	token *token.Token
	call  Call
}

// Judge allows a call if the token is for this verifier, its chain is live and
// its grant covers the call.
func Judge(at Verifier, t *token.Token, call Call) Verdict {
	v := Verdict{at: at, token: t, call: call}
	if v.refusal = at.Stopped(t); v.refusal != nil {
		return v
	}
	if !t.IsFor(at.Audience) {
		v.refusal = api.Refuse(api.ReasonTool, "the delegation has no tools of "+at.Name, fmt.Sprintf("it needs the audience %q", at.Name))
		return v
	}
	if v.refusal = call.Refusal; v.refusal != nil {
		return v
	}
	if v.demand, v.refusal = granted(t.Grant, call); v.refusal != nil {
		hintAtApprovers(v.refusal, t, call.Tool)
		return v
	}
	v.allowed = true
	return v
}

// writeMethods change something whatever the endpoint says. POST is not among
// them, since many APIs read with it.
var writeMethods = []string{"PUT", "PATCH", "DELETE"}

func granted(g grant.Grant, call Call) (grant.Demand, *api.Refusal) {
	if call.Tool == "" && len(call.Scope) == 0 && call.Discovery {
		return 0, nil
	}
	if call.Tool == "" && call.Tier == 0 && slices.Contains(writeMethods, call.Method) {
		call.Tier = grant.Write // only here: to policy a tier that is not stated stays critical
	}
	demand, err := g.Demand(call.Call)
	if demand = max(demand, call.Demand); demand == grant.Confirm && g.Approvers(call.Tool) != nil {
		demand = grant.Approvals(1) // whatever an earlier check says
	}
	return demand, api.GrantRefusal(err)
}

// hintAtApprovers names a cause that a token cannot record. If a user's permission and the
// lead's grant share no approver, a tool keeps only its cases that need nobody, which may be none.
func hintAtApprovers(refusal *api.Refusal, t *token.Token, tool string) {
	if t.Subject == t.Lead() || (refusal.Reason != api.ReasonTool && refusal.Reason != api.ReasonArgument) {
		return
	}
	asks := func(e grant.ToolEntry) bool { return e.Approvals > 0 || e.Confirm }
	if entry, _ := t.Grant.Entry(tool); entry.Cases != nil && !asks(entry) && !slices.ContainsFunc(entry.Cases, asks) {
		refusal.Hint = strings.TrimPrefix(refusal.Hint+"; if an approval should allow the call, the user's permission and the lead's grant "+
			`may share no approver, which "mandat who-can" shows`, "; ")
	}
}

// Allowed reports whether the answer is yes.
func (v Verdict) Allowed() bool { return v.allowed }

// Refusal says why not. It is nil only for a yes, and always has a reason.
func (v Verdict) Refusal() *api.Refusal {
	if v.allowed {
		return nil
	}
	var refusal api.Refusal
	if v.refusal != nil {
		refusal = *v.refusal
	}
	refusal.Reason = cmp.Or(refusal.Reason, api.ReasonUnavailable)
	refusal.Message = cmp.Or(refusal.Message, "the call was not allowed")
	return &refusal
}

// Call returns the call, with the arguments that it must run with.
func (v Verdict) Call() grant.Call { return v.call.Call }

// Demand is what the grant wants of people before a call that it allows runs.
func (v Verdict) Demand() grant.Demand { return v.demand }

// Approvers may meet the grant's Demand. Nil means operators.
func (v Verdict) Approvers() grant.Approvers {
	if !v.allowed {
		return nil
	}
	return v.token.Grant.Approvers(v.call.Tool)
}

// DemandByLinks is Demand if that exceeds what the call's text alone demands,
// and otherwise nothing. The authority cannot follow links, and must be told.
func (v Verdict) DemandByLinks() grant.Demand {
	if v.demand == 0 || v.call.Resolve == nil {
		return 0
	}
	v.call.Resolve = nil
	if plain, refusal := granted(v.token.Grant, v.call); refusal != nil || plain >= v.demand {
		return 0 // the authority refuses, or demands no less
	}
	return v.demand
}

// Unless takes a yes back if there is a refusal. An earlier refusal stands.
func (v Verdict) Unless(refusal *api.Refusal) Verdict {
	if v.allowed && refusal != nil {
		v.allowed, v.refusal = false, refusal
	}
	return v
}

// WithArgs holds the grant to the arguments that policy put in the call's place.
func (v Verdict) WithArgs(args []byte) Verdict {
	if !v.allowed {
		return v
	}
	v.call.Args = args
	var refusal *api.Refusal
	if v.demand, refusal = granted(v.token.Grant, v.call); refusal != nil {
		refusal.Message = "after policy modified the call: " + refusal.Message
	}
	return v.Unless(refusal)
}

// Recheck takes a yes back if the chain was stopped since.
func (v Verdict) Recheck() Verdict {
	if !v.allowed {
		return v
	}
	return v.Unless(v.at.Stopped(v.token))
}

// Ruling returns the verdict as the authority sends it, under a decision's id.
func (v Verdict) Ruling(decision string) api.Ruling {
	if v.allowed {
		return api.Ruling{Decision: decision}
	}
	r := v.Refusal()
	return api.Ruling{Decision: decision, Reason: r.Reason, Message: r.Message, Hint: r.Hint, Approval: r.Approval, URL: r.URL}
}

// Decision returns the verdict as the record keeps it.
func (v Verdict) Decision(attempt event.Attempt, now time.Time) event.Decision {
	if v.allowed {
		return event.NewDecision(attempt, event.Allowed, "", now)
	}
	refusal := v.Refusal()
	d := event.NewDecision(attempt, event.Denied, refusal.Reason, now)
	d.Argument, d.Keyword = event.Clip(refusal.Argument), event.Clip(refusal.Keyword)
	return d
}
