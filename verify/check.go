package verify

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/token"
)

// Call states what a request needs: scopes, a tool, or both.
type Call struct {
	Scope []string
	// Tool is the tool's name at this verifier, without "VERIFIER/".
	Tool string
	// Tier is the call's risk. Unstated, it is critical for a tool. A call that
	// needs only scopes is then at least write if it is a PUT, PATCH or DELETE.
	Tier grant.Tier
	// Args is the JSON object of arguments that the tool will get.
	Args []byte
	// Body is the request's body, if the handler has read it and it is not Args.
	Body []byte
	// Resolve follows symbolic links in a path before it is judged. Set it
	// where the verifier shares the tool's file system.
	Resolve func(path string) (string, error)
	// Labels are what the Rule of Two counts.
	Labels []Label
	// Definition is a hash or version of the tool. Approvals given for one
	// definition release no call under another.
	Definition string
	// Unchecked describes any input that the tool gets besides Args, such as an
	// upload. Approvers see it, and an approval releases only a call with the same.
	Unchecked string
	// Ambiguous names the arguments in which a null stands for input that has no
	// single reading. A limit, a cost or a policy rule that uses it denies the
	// call. Put what was sent in Unchecked.
	Ambiguous []string
	// Modifiable promises that the tool runs with [Caller.Args]. Without it, a
	// call that policy would modify is refused.
	Modifiable bool
	// Discovery marks a request that needs no scope or tool, because it only
	// opens a session or lists what [Caller.Offers] lets the caller see.
	Discovery bool
	// Traceparent is the call's W3C trace context, if that is not in the request's
	// traceparent header. Its ids go into the record. An invalid one is ignored.
	Traceparent string
}

func (c Call) trace(r *http.Request) api.Trace {
	return cmp.Or(api.ParseTrace(c.Traceparent), api.ParseTrace(r.Header[api.TraceHeader]...))
}

// Check decides a request. It returns the caller if the call is admitted, and
// otherwise an [*Error]. Do the work under [Caller.Context].
func (v *Verifier) Check(r *http.Request, call Call) (*Caller, error) {
	return v.decide(nil, r, call, func(*token.Token) (Call, error) { return call, nil })
}

// Sender is who sent a call that is not decided yet. It grants nothing.
type Sender struct {
	// Delegation is an id, and Lead the DID at its root. Both are empty if the
	// chain is stopped: the call will be refused, and is described only for the record.
	Delegation, Lead string
	// Subject is as in [Caller], and empty in the same case.
	Subject string

	verifier *Verifier
	token    *token.Token
}

// Supervised reports whether the authority decides the sender's calls too, so
// that policy and approvers may look at every argument.
func (s Sender) Supervised() bool { return s.token != nil && s.token.Supervised }

// Screen returns the [*Error] that the stop or the sender's grant has for a
// call, so that describe can return it and spare its work. Nil admits nothing.
func (s Sender) Screen(call Call) error {
	if s.token == nil {
		return public(api.Refuse(api.ReasonRevoked, "the sender's chain may not act", ""))
	}
	if verdict := check.Judge(s.verifier.at, s.token, s.verifier.asked(call)); !verdict.Allowed() {
		return public(verdict.Refusal())
	}
	return nil
}

// CheckFunc is [Verifier.Check] for a call that takes work to describe, which
// a stranger must not be able to cause. Describe runs as in [Verifier.Guard].
func (v *Verifier) CheckFunc(r *http.Request, describe func(Sender) (Call, error)) (*Caller, error) {
	return v.decide(nil, r, Call{}, func(t *token.Token) (Call, error) {
		if stopped := v.at.Stopped(t); stopped != nil {
			call, _ := describe(Sender{})
			return call, public(stopped)
		}
		return describe(Sender{Delegation: t.ID(), Lead: t.Lead(), Subject: t.Subject, verifier: v, token: t})
	})
}

// decide is the one path to an admission. The call is described only once the
// sender is known, so that a stranger cannot make the verifier read a body.
func (v *Verifier) decide(w http.ResponseWriter, r *http.Request, read Call, describe func(*token.Token) (Call, error)) (*Caller, error) {
	began := v.config.Now()
	sender, refusal := v.identify(r, began)
	if refusal != nil {
		return nil, v.unidentified(r, began, refusal)
	}

	// A long body is read only once describe asks for it, or the call may run.
	body := v.bodyOf(w, r, sender, read)
	defer body.release()
	if refusal := body.refusal(!intake.IsLong(r) || r.ContentLength == int64(len(read.Args))); refusal != nil {
		return nil, v.unidentified(r, began, refusal)
	}
	t := sender.Token
	call, err := describe(t)
	asked := v.asked(call)
	asked.Method, asked.Refusal = r.Method, undescribed(err)
	verdict := check.Judge(v.at, t, asked)
	if refusal := body.refusal(verdict.Allowed()); refusal != nil {
		return nil, v.unidentified(r, began, refusal)
	}
	attempt := event.Attempt{ID: api.DecisionID.New(began), Verifier: v.Name(), Holder: &t.Delegation, Call: verdict.Call(), Began: began, Trace: call.trace(r)}
	if !v.config.Recording.OmitProofs {
		attempt.Proof = sender.Proof.Compact
	}

	// The record has the verdict before the call can run. For a supervised token
	// the authority decides too, unless it is mere discovery, and does the recording.
	var ruling api.Ruling
	if verdict.Allowed() && t.Supervised && (call.Tool != "" || len(call.Scope) > 0) {
		ruling, refusal = v.supervise(r.Context(), sender, attempt, call, verdict.DemandByLinks())
		verdict = verdict.Unless(cmp.Or(refusal, ruling.Refusal()))
	}
	repeated := ruling.Decision == "" && v.refusals.Repeats(t, verdict.Refusal(), began)
	if ruling.Decision == "" && !repeated {
		verdict = verdict.Unless(v.record(r.Context(), attempt, verdict, false))
	}
	allowedOnRecord := verdict.Allowed()

	if ruling.Args != nil {
		verdict = modified(verdict, ruling.Args)
	}
	verdict = verdict.Recheck()
	if allowedOnRecord && !verdict.Allowed() {
		_ = v.record(r.Context(), attempt, verdict, true) // failing that, the record says that the call may have run
	}

	v.observe(attempt, verdict.Refusal())
	if !repeated {
		v.keep(attempt, asked.Refusal == nil, verdict.Refusal())
	}
	if !verdict.Allowed() {
		e := public(verdict.Refusal())
		e.Decision, e.scope = attempt.ID, strings.Join(call.Scope, " ")
		if t.Bearer() {
			e.signInAt = v.metadataURL()
		}
		return nil, e
	}
	var onward *onwardCall
	if _, goesOn := t.Grant.Onward(asked.Tool); goesOn {
		onward = &onwardCall{call: call, trace: attempt.Trace, proof: sender.Proof.Compact, modified: ruling.Args, running: r.Context()}
	}
	return &Caller{
		Agent: t.Holder, Subject: t.Subject, Delegation: t.ID(), Decision: attempt.ID, Name: t.Name, Intent: t.Intent,
		Bearer: t.Bearer(), Expires: t.Expires,
		Grant: t.Grant, Args: verdict.Call().Args, verifier: v, token: t, onward: onward, ctx: r.Context(),
	}, nil
}

// unidentified refuses a request that no agent is known to have sent as it came.
func (v *Verifier) unidentified(r *http.Request, began time.Time, refusal *api.Refusal) error {
	e := public(refusal)
	_, presented := check.Presented(r.Header["Authorization"])
	if !presented && v.acceptsBearer() {
		_, presented = check.PresentedBearer(r.Header["Authorization"])
		e.signInAt = v.metadataURL()
		if e.Reason == ReasonInvalidProof { // a bearer's path or body, which no new sign-in would mend
			e.Reason, refusal.Reason = ReasonArgument, api.ReasonArgument
		}
	}
	e.anonymous = !presented
	v.observe(event.Attempt{Began: began}, refusal)
	return e
}

// asked puts a call in a grant's terms.
func (v *Verifier) asked(call Call) check.Call {
	return check.Call{
		Call: grant.Call{
			Scope: call.Scope, Tool: check.ToolID(v.Name(), call.Tool), Tier: call.Tier,
			Args: call.Args, Resolve: call.Resolve, Unread: api.Unread(call.Unchecked, call.Ambiguous),
		},
		Discovery: call.Discovery,
	}
}

// record returns a refusal if the verdict could not be recorded.
func (v *Verifier) record(ctx context.Context, attempt event.Attempt, verdict check.Verdict, overrules bool) *api.Refusal {
	decision := verdict.Decision(attempt, v.config.Now())
	decision.Overrules = overrules
	if verdict.Allowed() && !decision.Bearer {
		_, decision.Onward = attempt.Holder.Grant.Onward(attempt.Call.Tool)
	}
	if !v.follower.Lease().Keywords { // an older verifier may ship this spool, and would not take them out
		decision.Argument, decision.Keyword, decision.Onward, decision.Trace = "", "", false, api.Trace{}
	}
	if v.recorder.Record(ctx, &decision) != nil {
		return api.Refuse(api.ReasonUnavailable, "the verifier cannot record the call", check.HintRetry)
	}
	return nil
}
