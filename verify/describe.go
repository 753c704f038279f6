package verify

import "net/http"

// CheckFunc is [Verifier.Check] for a call that takes work to describe, which
// a stranger must not be able to cause. Describe runs as in [Verifier.Guard].
// It gets the id of the sender's delegation and the DID of its lead. Both are ""
// if it is stopped: the call will be refused, and is described only for the record.
func (v *Verifier) CheckFunc(r *http.Request, describe func(delegation, lead string) (Call, error)) (*Caller, error) {
	return v.decide(r, func() (Call, error) {
		t, stopped := v.openToken(r)
		if stopped == nil {
			stopped = v.checkStop(&Caller{token: t})
		}
		if stopped == nil {
			return describe(t.ID(), t.Lead())
		}
		call, _ := describe("", "")
		return call, stopped
	}, readBody{})
}
