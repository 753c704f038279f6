package verify

import (
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// Observation is the outcome of one check, for metrics. It holds no argument.
type Observation struct {
	Verifier string
	// Tool is "VERIFIER/TOOL", and Lead the DID at the chain's root. Both are
	// empty if the sender was not identified. A caller can make up a tool's name.
	Tool, Lead string
	// Reason is empty if the call was admitted.
	Reason   Reason
	Duration time.Duration
}

// Status describes a verifier at one moment.
type Status struct {
	// Ready says that the lease is current.
	Ready    bool
	LeaseAge time.Duration
	// Stops counts the revocations held in memory.
	Stops int
	// SpoolBytes measures the decisions that wait to be shipped.
	SpoolBytes int64
}

// Status returns the verifier's state, for metrics and health checks.
func (v *Verifier) Status() Status {
	replica := v.follower.Replica.Status()
	return Status{replica.Current, replica.LeaseAge, replica.Stops, v.recorder.Backlog()}
}

// observe reports a check's outcome. The attempt has only its beginning if the
// sender was not identified.
func (v *Verifier) observe(a event.Attempt, refusal *api.Refusal) {
	if v.config.Observe == nil {
		return
	}
	o := Observation{Verifier: v.Name(), Tool: event.Clip(a.Call.Tool), Duration: v.config.Now().Sub(a.Began)}
	if a.Holder != nil {
		o.Lead = a.Holder.Lead()
	}
	if refusal != nil {
		o.Reason = Reason(refusal.Reason)
	}
	v.config.Observe(o)
}
