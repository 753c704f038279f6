//go:build linux

package fault

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

// mutant builds a program with one text of the authority replaced, and makes the
// test parallel. The product has no switch for breaking a stop.
func mutant(t *testing.T, file, old, replacement string) string {
	testenv.Redis(t).Kill() // skip before the build, if a part is missing
	e2etest.Released(t)
	program := testenv.BuildWith(t, old, replacement, filepath.Join(testenv.Root(), "internal/server/authority", file))
	t.Parallel() // only now, so that the compiler starves no cluster
	return program
}

// mustAdmitLate ends the work, and requires a late call from each of the agents and no other breach.
func (w *workload) mustAdmitLate(agents []agent) {
	breaches := w.gather().check()
	if len(breaches[lateCall]) == 0 || len(breaches) != 1 {
		w.t.Fatalf("want %q and no other breach, got %q", lateCall, breaches)
	}
	for i, a := range agents {
		if !slices.ContainsFunc(breaches[lateCall], func(breach string) bool { return strings.Contains(breach, a.chain[0]) }) {
			w.t.Errorf("agent %d, %s, is not in %q", i, a.chain[0], breaches[lateCall])
		}
	}
	w.t.Logf("%s, %d times; the first: %s", lateCall, len(breaches[lateCall]), breaches[lateCall][0])
}

func TestCheckerCatchesAStopThatDoesNotWait(t *testing.T) {
	hasty := mutant(t, "tally.go", "Concerned(l.stop, rows)", "nil")
	w := newWorkload(startCluster(t, longLease, hasty))
	w.mustGet(done, w.mustDelegate(0), syncing)
	reconnect := losing(loseConnections)(w, w.gateways[syncing])
	for n := range uint64(4) {
		w.stopTree(rand.New(rand.NewPCG(1, n)), 0)
	}
	w.finish()
	reconnect() // so that it can ship its decisions
	w.mustAdmitLate(w.stopped)
}

func TestCheckerCatchesAStopThatLastsOnlyAsLongAsRows(t *testing.T) {
	brief := mutant(t, "lifetime.go", "max(lastEnd, now.Add(tokensLast).Unix())", "lastEnd")
	w := newWorkload(startCluster(t, *lease, brief))
	w.stopLostDelegations()
	w.mustAdmitLate(w.stopped[1:]) // the first is closed, and its token tells its end
}

// The mutant skips a verifier that is one of several audiences, and one that states none.
func TestCheckerCatchesAStopThatSkipsAVerifierConcerned(t *testing.T) {
	w := newWorkload(startCluster(t, longLease, mutant(t, "concern.go", "serves == anyAudience || r[serves]", "len(r) == 1 && r[serves]")))
	for _, v := range []int{syncing, released} {
		w.closeOutOfSight(v, func() {})()
	}
	w.mustAdmitLate(w.stopped)
}

func TestCheckerCatchesAStopThatOverlooksAMoveOrRemoval(t *testing.T) {
	w := newWorkload(startCluster(t, longLease, mutant(t, "concern.go", "dir.movedMS >=", "0 >=")))
	w.awaitAudiences()
	for _, f := range enrolmentFaults {
		f.inject(w, 0)()
	}
	w.mustAdmitLate(w.stopped)
}
