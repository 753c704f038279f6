package verify

import (
	"cmp"
	"context"

	"github.com/mandat/mandat/internal/wire/event"
)

// attempt is a call on its way through the check.
type attempt struct {
	event.Attempt
	// recorded says that the authority has recorded its verdict on the call.
	recorded bool
	// allowed says that the record has the call as allowed.
	allowed bool
}

// conclude records the verdict and, if it allows the call, looks at the stop
// again. That instant is the admission.
func (v *Verifier) conclude(caller *Caller, a *attempt, refusal *Error) *Error {
	if !a.recorded {
		err := v.record(caller.ctx, a, refusal)
		// A refusal stands, and keeps its reason, even if it cannot be recorded.
		if a.allowed = err == nil && refusal == nil; !a.allowed && refusal == nil {
			refusal = refuse(ReasonUnavailable, "the verifier cannot record the call", hintRetry)
		}
	}
	if refusal == nil {
		refusal = v.checkStop(caller)
	}
	if refusal != nil && a.allowed {
		// If this fails, the record says only that the call may have run.
		_ = v.record(caller.ctx, a, refusal)
	}
	v.observe(a.Attempt, refusal)
	return refusal
}

func (v *Verifier) record(ctx context.Context, a *attempt, refusal *Error) error {
	var reason Reason
	if refusal != nil {
		reason = cmp.Or(refusal.Reason, ReasonArgument) // a Guard's own refusal may have none
	}
	d := event.NewDecision(a.Attempt, string(reason), v.config.Now())
	d.Overrules = a.allowed
	return v.recorder.record(ctx, &d)
}
