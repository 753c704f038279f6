//go:build linux

package fault

import (
	"slices"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// longLease outlasts an operation, so a stop that waits it out fails.
const longLease = 2 * time.Minute

// awaitAudiences returns once stops can skip verifiers. A process states its
// audience from its second sync on, and needs one to acknowledge a stop.
func (w *workload) awaitAudiences() { w.mustStop(w.mustDelegate(0)) }

func TestDeadVerifierHoldsUpNoCloseThatCannotReachIt(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, longLease, testenv.Binary(t)))
	w.awaitAudiences()
	w.gateways[sharing].Kill()
	for _, reach := range [][]int{{streaming}, {syncing, released}} {
		a := w.mustDelegate(0, reach...)
		w.mustGet(done, a, reach...)
		w.mustClose(a)
		w.mustGet(api.ReasonRevoked, a, reach...)
	}
	w.mustKeepLaws()
}

// move leaves a gateway's process at a URL that old tokens name, and its enrolment does not.
func (w *workload) move(v int) (undo func()) {
	g := w.gateways[v]
	enrolAt := func(addr string) {
		e := api.Enrolment{Kind: api.Verifier, Name: verifierNames[v], DID: g.did, Audience: "http://" + addr}
		operate(w.cluster, api.Apply, api.Roster{Parties: []api.Enrolment{e}})
	}
	enrolAt(testenv.FreeAddr(w.t))
	return func() { enrolAt(g.addr) }
}

// remove does not wait for the answer, which comes only when the gateway's lease has ended.
func (w *workload) remove(v int) {
	name := api.PartyName{Kind: api.Verifier, Name: verifierNames[v]}
	w.running.Go(func() { _, _ = client.Call(w.ctx, w.operator, api.Remove, name) })
	testenv.Eventually(w.t, "the removal to be stored", func() bool {
		page := operate(w.cluster, api.Parties, api.PartyQuery{Kind: api.Verifier})
		return !slices.ContainsFunc(page.Parties, func(p api.Party) bool { return p.Name == name.Name })
	})
}

// closeOutOfSight cuts off one of a chain's two verifiers, and after meanwhile
// closes the chain and calls there with its old token.
func (w *workload) closeOutOfSight(v int, meanwhile func()) (reconnect func()) {
	a := w.mustDelegate(0, v, streaming)
	w.mustGet(done, a, v)
	reconnect = losing(loseConnections)(w, w.gateways[v])
	meanwhile()
	w.mustClose(a)
	w.call(probing, a, v)
	w.keepTrying(a)
	return reconnect
}

var releasedVerifierCutOff = verifierFault("a released verifier cut off", released, func(w *workload, _ *node) func() {
	return w.closeOutOfSight(released, func() {})
})

// After either of these no stop skips a verifier for minutes, so each needs a cluster of its own.
var enrolmentFaults = []fault{
	verifierFault("a verifier cut off and moved", syncing, func(w *workload, _ *node) func() {
		var moveBack func()
		reconnect := w.closeOutOfSight(syncing, func() { moveBack = w.move(syncing) })
		return func() {
			reconnect()
			moveBack()
		}
	}),
	func() fault {
		f := verifierFault("a verifier cut off and removed", syncing, func(w *workload, _ *node) func() {
			shipped := time.Now()
			w.decisions()
			w.closeOutOfSight(syncing, func() { w.remove(syncing) })
			// Nothing can ship the spool of a removed key.
			return func() { w.excuse(shipped, func(o op) bool { return o.verifier == syncing }) }
		})
		f.ends = at(syncing)
		return f
	}(),
}

// It runs alone: two full workloads are too much for a small machine.
func TestLawsHoldWhenAVerifierIsMovedOrRemoved(t *testing.T) {
	for _, f := range enrolmentFaults {
		t.Run(f.name, func(t *testing.T) {
			w := newWorkload(startCluster(t, *lease, testenv.Binary(t))).start(1)
			w.await("work to begin", func() string { return lacking(w.since(time.Time{}), everything) })
			trial := w.try(f, 0)
			t.Log(trial.summary(w.mustKeepLaws().ops))
		})
	}
}
