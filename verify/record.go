package verify

import (
	"github.com/mandat/mandat/internal/event"
)

// attempt is a call on its way through the check.
type attempt struct {
	event.Attempt
	// recorded says that the authority has recorded its verdict on the call.
	recorded bool
}

// conclude records the verdict and, if it allows the call, looks at the stop
// again. That instant is the admission.
func (v *Verifier) conclude(caller *Caller, _ *attempt, refusal *Error) *Error {
	if refusal != nil {
		return refusal
	}
	return v.checkStop(caller)
}
