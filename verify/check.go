package verify

import (
	"errors"
	"net/http"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// Call states what a request needs: scopes, a tool, or both.
type Call struct {
	Scope []string
	// Tool is the tool's name at this verifier, without "VERIFIER/".
	Tool string
	// Tier is the tool's risk. A tool that states none is critical.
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
	// Modifiable promises that the tool runs with [Caller.Args]. Without it, a
	// call that policy would modify is refused.
	Modifiable bool
	// Discovery marks a request that needs no scope or tool, because it only
	// opens a session or lists what [Caller.Offers] lets the caller see.
	Discovery bool
}

// Check decides a request. It returns the caller if the call is admitted, and
// otherwise an [*Error]. Do the work under [Caller.Context].
func (v *Verifier) Check(r *http.Request, call Call) (*Caller, error) {
	return v.decide(r, func() (Call, error) { return call, nil }, call.readBody())
}

// decide is the one path through the check. The call is described only once
// the sender is known, so that a stranger cannot make the verifier read a body.
func (v *Verifier) decide(r *http.Request, describe func() (Call, error), read readBody) (*Caller, error) {
	began := v.config.Now()
	sender, refusal := v.identify(r, read)
	if refusal != nil {
		v.observe(event.Attempt{Began: began}, refusal)
		return nil, refusal
	}
	caller := newCaller(r.Context(), v, sender.token, api.DecisionID.New(began))
	call, err := describe()
	attempt := &attempt{Attempt: event.Attempt{
		ID: caller.Decision, Verifier: v.name, Holder: &sender.token.Delegation,
		Proof: sender.proof, Call: v.wanted(call), Began: began,
	}}
	refusal = v.judge(caller, attempt, call, err)
	if refusal = v.conclude(caller, attempt, refusal); refusal != nil {
		refusal.Decision = caller.Decision
		return nil, refusal
	}
	return caller, nil
}

// wanted puts a call in a grant's terms.
func (v *Verifier) wanted(call Call) grant.Call {
	wanted := grant.Call{Scope: call.Scope, Tier: call.Tier, Args: call.Args, Resolve: call.Resolve}
	if call.Tool != "" {
		wanted.Tool = v.name + "/" + call.Tool
	}
	return wanted
}

// judge returns nil if the caller's grant allows the call.
func (v *Verifier) judge(caller *Caller, attempt *attempt, call Call, undescribed error) *Error {
	if refusal := v.checkStop(caller); refusal != nil {
		return refusal
	}
	if undescribed != nil {
		return asRefusal(undescribed, ReasonArgument)
	}
	caller.Args = call.Args
	if call.Discovery && call.Tool == "" && len(call.Scope) == 0 {
		return nil
	}
	if refusal := grantRefusal(caller.token.Grant.Allows(attempt.Call)); refusal != nil || !caller.token.Supervised {
		return refusal
	}
	return v.supervise(caller, attempt, call)
}

func grantRefusal(err error) *Error {
	if err == nil {
		return nil
	}
	if denial, ok := errors.AsType[*grant.Error](err); ok {
		return refuse(Reason(denial.Field), denial.Message, denial.Hint)
	}
	return refuse(ReasonUnavailable, "the grant could not be applied", "")
}

func (v *Verifier) checkStop(caller *Caller) *Error {
	if !v.config.Now().Before(caller.token.Expires) {
		return errExpired()
	}
	return stopRefusal(v.follower.Replica.Check(caller.token.Marks))
}
