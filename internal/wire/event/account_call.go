package event

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
)

// CauseIDs returns the ids of the approvals and the stop behind the explanation's decisions.
func (x Explanation) CauseIDs() (ids []string) {
	for _, e := range x.Entries {
		d := e.Event.Decision
		if d == nil {
			continue
		}
		if d.Reason == api.ReasonRevoked && x.holder().Stop != 0 {
			ids = append(ids, StopID(x.holder().Stop))
		}
		ids = append(ids, d.supervision().Approval)
		for _, approver := range d.supervision().ApprovedBy {
			ids = append(ids, approver.Standing)
		}
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

func (d *Decision) supervision() Supervision { return *cmp.Or(d.Supervision, &Supervision{}) }

// rulesThat returns the names of the policy's rules that fired with one of some verdicts.
func (d *Decision) rulesThat(verdicts ...string) (names []string) {
	for _, rule := range d.supervision().Rules {
		if i := strings.LastIndex(rule, ":"); i >= 0 && slices.Contains(verdicts, rule[i+1:]) {
			names = append(names, rule[:i])
		}
	}
	return names
}

// wasApproved is false for a planned call that needed no approval, and had none yet.
// An older decision has neither its approvers nor a hash.
func (d *Decision) wasApproved() bool {
	s := d.supervision()
	return d.Verdict != Denied && s.Approval != "" && (len(s.ApprovedBy) > 0 || (s.ApprovedHash == "" && !d.Question))
}

// byGrant reports whether the holder's grant refused the call.
func (d *Decision) byGrant() bool {
	return slices.Contains([]string{api.ReasonScope, api.ReasonTool, api.ReasonTier, api.ReasonArgument}, d.Reason)
}

// detail says in a few words who refused or approved, and if no call was made, or no key signed it.
func (d *Decision) detail() string {
	detail, s := d.Cause(), d.supervision()
	switch rules := d.rulesThat("deny", "defer"); {
	case d.wasApproved():
		detail = "approved"
		for i, approver := range s.ApprovedBy {
			detail += cmp.Or(when(i == 0, " by "), " and ") + approver.Name
		}
	case d.Verdict != Denied:
	case d.byGrant():
		detail = "by its grant: " + detail
	case len(rules) > 0:
		detail = "by the policy rule " + strings.Join(rules, ", ") + when(d.Reason == api.ReasonDeferred, ": deferred")
	case d.Reason == api.ReasonPolicy && s.Approval != "":
		detail = "by a person"
	case d.Reason == api.ReasonApproval:
		detail = "until people approve"
	}
	return strings.TrimPrefix(detail+cmp.Or(when(d.Question, "; only a question"), when(d.Bearer, "; by a bearer")), "; ")
}

func (x Explanation) tellDecision(a *Account, e Entry) {
	d, s := e.Event.Decision, e.Event.Decision.supervision()
	call := cmp.Or(d.Tool, d.Verifier)
	switch {
	case d.Question && d.Verdict == Denied:
		a.say("%s asked whether it may call %s, and was told no", e.Who(), call)
	case d.Question:
		a.say("%s asked whether it may call %s, and was told yes", e.Who(), call)
	case e.Verdict == Overruled:
		a.say("%s was allowed to call %s, but a refusal followed", e.Who(), call)
	case d.Verdict == Allowed:
		a.say("%s was allowed to call %s", e.Who(), call)
	case d.Reason == api.ReasonApproval:
		a.say("%s had to wait for approval to call %s", e.Who(), call)
	default:
		a.say("%s was refused a call of %s", e.Who(), call)
	}
	if d.Verdict == Denied {
		x.tellRefusal(a, e)
	} else {
		x.tellApprovers(a, e)
	}
	if d.Question {
		a.add("question", "the agent only asked; no call was made")
	}
	if d.Bearer {
		a.add("holds", "a bearer token, so no key signed the call")
	}
	if s.ModifiedHash != "" {
		a.add("modified", "by policy, to arguments with the hash "+s.ModifiedHash)
	}
	a.add("tier", d.Tier)
	a.add("scope", strings.Join(d.Scope, " "))
	a.add("rules", strings.Join(s.Rules, ", "))
	a.add("observed by", strings.Join(s.Observed, ", "))
	a.add("charged", strings.Join(s.Charged, ", "))
	a.add("labels", strings.Join(s.Labels, ", "))
	a.add("verifier", d.Verifier)
	if d.Micros > 0 {
		a.add("checked in", (time.Duration(d.Micros) * time.Microsecond).String())
	}
	a.add("arguments' hash", d.ArgsHash)
	if d.TraceID != "" {
		a.add("trace", d.TraceID+", span "+d.SpanID+" (the caller's unsigned word)")
	}
}

// refuser says who or what refuses for the reasons that need no more.
func refuser(d *Decision) string {
	switch d.Reason {
	case api.ReasonExpired:
		return "the verifier: the token or its delegation had ended"
	case api.ReasonBudget:
		return "a budget in its chain, which had too little left"
	case api.ReasonTooLarge:
		return "the verifier: the call was too large to check"
	case api.ReasonConnection:
		return "the verifier: the user had not linked the account that the tool needs"
	case api.ReasonUnavailable:
		return "the verifier, which could not be sure"
	case api.ReasonConfirm:
		return "its grant, which wants a person to confirm the call"
	case api.ReasonDeferred:
		return "the authority: too many requests for approval were open"
	case api.ReasonRevoked:
		return "a stop of its chain"
	case api.ReasonPolicy:
		return cmp.Or(when(d.supervision().Approval != "", "a person"), "the authority: the call could not be approved or modified as demanded")
	}
	return "the verifier"
}

func (x Explanation) tellRefusal(a *Account, e Entry) {
	const label = "refused by"
	d, request := e.Event.Decision, e.Event.Decision.supervision().Approval
	denial := slices.IndexFunc(x.Causes, func(step Entry) bool { return step.Verdict == Denied && step.Index < e.Index })
	stop := slices.IndexFunc(x.Causes, func(cause Entry) bool { return cause.Event.Stop != nil })
	switch rules := d.rulesThat("deny", "defer"); {
	case d.Reason == api.ReasonApproval:
		a.link("waited for", "people to answer its request", request)
		a.add("demanded by", strings.Join(prefixed("the policy rule ", d.rulesThat("ask")), ", "))
	case d.Reason == api.ReasonPolicy && denial >= 0:
		step := x.Causes[denial]
		a.link(label, step.approver()+", who denied the request "+step.signature(), step.ID)
		a.add("note", step.Event.Approval.Note)
	case len(rules) > 0:
		a.add(label, strings.Join(prefixed("the policy rule ", rules), ", "))
	case d.Reason == api.ReasonRevoked && stop >= 0:
		cause := x.Causes[stop]
		a.link(label, "a stop: "+x.Account(cause).Headline, cause.ID)
		a.add("why", cause.Event.Stop.Reason)
	case d.byGrant():
		x.tellGrant(a, d)
	default:
		a.link(label, refuser(d), request)
	}
	a.add("reason", d.Cause())
}

func prefixed(prefix string, texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, prefix+text)
	}
	return all
}

// tellGrant says which line of the holder's grant refused a call.
func (x Explanation) tellGrant(a *Account, d *Decision) {
	const label, says = "refused by", "the grant says"
	g, err := token.ParseGrant(string(x.holder().Grant))
	switch {
	case d.Reason == api.ReasonArgument && d.Argument == "":
		a.add(label, "its grant, which does not allow these arguments")
	case d.Reason == api.ReasonArgument:
		a.add(label, "its grant, which does not allow this for the argument "+d.Argument)
	default:
		a.add(label, "its grant, which does not allow this "+d.Reason)
	}
	if err != nil { // retention has removed the delegation
		return
	}
	switch entry, held := g.Entry(d.Tool); {
	case d.Reason == api.ReasonTier:
		a.add(says, "tier: up to "+g.Tier().String())
	case d.Reason == api.ReasonScope:
		a.add(says, "scope: "+cmp.Or(strings.Join(g.Scope(), " "), "none"))
	case held && wording.IsExcluded(entry):
		a.add(says, entry.Key+" is excluded")
	case held && d.Reason == api.ReasonArgument:
		a.add(says, strings.Join(wording.LimitsOf(entry).On(d.Argument), "; or "))
	}
}

// tellApprovers says who approved an allowed call.
func (x Explanation) tellApprovers(a *Account, e Entry) {
	const label = "approved by"
	s, told := e.Event.Decision.supervision(), len(a.Facts)
	approvers := s.ApprovedBy
	for _, step := range x.Causes { // an older decision names only the approval
		if s.ApprovedBy == nil && step.approves() && step.Index < e.Index {
			approvers = append(approvers, Approver{Name: step.approver(), Standing: when(api.StandingID.Matches(step.ID), step.ID)})
		}
	}
	for _, approver := range approvers {
		id, words := s.Approval, approver.Name+", once"
		if approver.Standing != "" {
			id, words = approver.Standing, approver.Name+", by a standing approval"
		}
		given := slices.IndexFunc(x.Causes, func(step Entry) bool { // they may have approved again, to sign
			return step.ID == id && step.approves() && step.approver() == approver.Name && (approver.Passkey == "" || step.SignedWith == withPasskey)
		})
		if given < 0 { // retention has removed it, or it is not the reader's to see
			a.add(label, words+when(approver.Passkey != "", ", with a passkey"))
		} else {
			a.link(label, words+", "+x.Causes[given].signature(), id)
		}
	}
	switch {
	case len(a.Facts) > told:
	case s.LeftToHost:
		a.add(label, "not known: the host was left to ask its user")
	case e.Event.Decision.wasApproved():
		a.add(label, "those who answered "+s.Approval)
	default:
		a.add(label, "nobody: the call needed no approval")
	}
}

func (e Entry) approves() bool {
	step := e.Event.Approval
	return step != nil && (step.Step == string(api.Approved) || step.Step == StepStanding)
}

// approver names who took a step of an approval.
func (e Entry) approver() string { return cmp.Or(e.Event.Approval.Operator, e.Event.Person, e.Actor) }

// signature says what an auditor has for a person's step.
func (e Entry) signature() string {
	switch e.SignedWith {
	case withPasskey:
		return "with a passkey"
	case withKey:
		return "with their key"
	}
	return "with no signature, on the authority's word"
}

func tellStep(a *Account, e Entry) {
	v, by := e.Event.Approval, cmp.Or(e.approver(), e.Event.By)
	tool := cmp.Or(v.Tool, e.Tool)
	switch v.Step {
	case StepRequested:
		a.say("people were asked to approve a call of %s", tool)
	case string(api.Approved), string(api.Denied):
		a.say("%s %s a call of %s", by, v.Step, tool)
		a.add(v.Step+" by", by+when(v.Step == string(api.Approved), ", once")+", "+e.signature())
	case StepStanding:
		a.say("%s gave a standing approval of %s", by, tool)
		a.add("approved by", by+", in advance, "+e.signature())
		a.add("covers", "the lead's agents that act for "+cmp.Or(v.Subject, "anyone"))
		a.add("limits", limitWords(v))
	case StepWithdrawn:
		a.say("%s withdrew a standing approval of %s", by, cmp.Or(tool, "a tool"))
	case string(api.Cancelled):
		a.say("the request to call %s was cancelled, since its chain was stopped", tool)
	default:
		a.say("the request to call %s %s", tool, v.Step)
	}
	for _, demand := range v.Demands {
		a.add("needs", fmt.Sprintf("%d of: %s", demand.Approvals, demand.Approvers))
	}
	a.add("note", v.Note)
	a.link("plan", when(v.Plan != "", "it is one call of a plan"), v.Plan)
	if !v.Expires.IsZero() {
		a.add("until", stamp(v.Expires))
	}
}

func limitWords(v *Approval) string {
	limit, err := token.ParseGrant(string(v.Limit))
	if len(v.Limit) == 0 || err != nil {
		return cmp.Or(string(v.Limit), "none: any arguments")
	}
	entry, _ := limit.Entry(v.Tool)
	limits := wording.LimitsOf(entry)
	for _, c := range limits.Cases {
		limits.Always = append(limits.Always, "one case: "+strings.Join(c, ", "))
	}
	return cmp.Or(strings.Join(limits.Always, "; "), "none: any arguments")
}
