//go:build linux

package fault

import (
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// The steps of a scripted test. They go into the history like all other work.

func (w *workload) mustDelegate(limit int, reach ...int) agent {
	return w.mustDelegateFrom(agent{Agent: w.lead}, limit, reach...)
}

func (w *workload) mustDelegateFrom(parent agent, limit int, reach ...int) agent {
	a, ok := w.delegate(delegating, parent, limit, reach...)
	if !ok {
		w.t.Fatalf("cannot delegate: %v", outcomes(w.since(time.Time{}), delegating))
	}
	return a
}

func (w *workload) mustStop(a agent) {
	if !w.stop(a, byDelegation) {
		w.t.Fatalf("cannot revoke: %v", outcomes(w.since(time.Time{}), stopping))
	}
}

func (w *workload) mustClose(a agent) {
	if !w.end(closing, a) {
		w.t.Fatalf("cannot close: %v", outcomes(w.since(time.Time{}), closing))
	}
}

// verdict calls until a gateway admits the agent or says that it is stopped. One
// that has just started, or lacks a lease, does neither.
func (w *workload) verdict(a agent, v int) (outcome string) {
	w.t.Helper()
	w.await("a verdict at "+verifierNames[v], func() string {
		if outcome = w.call(probing, a, v); outcome == done || outcome == api.ReasonRevoked {
			return ""
		}
		return outcome
	})
	return outcome
}

func (w *workload) mustGet(want string, a agent, at ...int) {
	w.t.Helper()
	for _, v := range at {
		if got := w.verdict(a, v); got != want {
			w.t.Fatalf("at %s: want %q, got %q", verifierNames[v], want, got)
		}
	}
}
