package verify

import "net/http"

// Sender is who sent a call that is not decided yet. It grants nothing.
type Sender struct {
	// Delegation is an id, and Lead the DID at its root. Both are empty if the
	// chain is stopped: the call will be refused, and is described only for the record.
	Delegation, Lead string
}

// CheckFunc is [Verifier.Check] for a call that takes work to describe, which
// a stranger must not be able to cause. Describe runs as in [Verifier.Guard].
func (v *Verifier) CheckFunc(r *http.Request, describe func(Sender) (Call, error)) (*Caller, error) {
	return v.decide(r, func() (Call, error) {
		t, stopped := v.openToken(r)
		if stopped == nil {
			stopped = v.checkStop(&Caller{token: t})
		}
		if stopped == nil {
			return describe(Sender{Delegation: t.ID(), Lead: t.Lead()})
		}
		call, _ := describe(Sender{})
		return call, stopped
	}, readBody{})
}
