//go:build linux

package fault

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

var (
	seedFlag = flag.Uint64("fault.seed", 1, "orders the faults; 0 picks a seed")
	rounds   = flag.Int("fault.rounds", 1, "how often each fault comes; in every second round Redis fails too")
	lease    = flag.Duration("fault.lease", 2*time.Second, "the verifiers' lease")
)

func TestLawsHoldUnderFaults(t *testing.T) {
	t.Parallel()
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("seed %d, lease %v", seed, *lease)
	random := rand.New(rand.NewPCG(seed, 0))
	w := newWorkload(startCluster(t, *lease, testenv.Binary(t))).start(seed)
	for round := range *rounds {
		faults := slices.Concat(authorityFaults, outages, verifierFaults)
		if round%2 == 0 {
			faults = append(faults, redisFaults...)
		} else {
			for i, f := range faults {
				faults[i] = alongside(f, redisFaults[random.IntN(len(redisFaults))])
			}
		}
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			trial := w.try(f, random.Int())
			t.Log(trial.summary(w.since(trial.began.Add(-opTimeout))))
		}
	}
	e := w.mustKeepLaws()

	probes, spending := outcomes(e.ops, probing), outcomes(e.ops, spending)
	t.Logf("%d operations: %d calls ran, %d delegations, %d stops, %d calls refused as revoked and %d over budget",
		len(e.ops), len(e.ran), len(e.states), len(e.stops()), probes[api.ReasonRevoked], spending[api.ReasonBudget])
	if min(probes[done], probes[api.ReasonRevoked], spending[done], spending[api.ReasonBudget]) < 20 {
		t.Errorf("too few calls met a stop or a budget for the check to mean much: %v, %v", probes, spending)
	}
}

func TestCheckerCatchesEachBreach(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	const first, refused, renewal = 1, 3, 4
	lawful := func() evidence {
		a := []string{"a"}
		return evidence{
			ops: []op{
				{id: 0, lane: delegating, verifier: -1, began: second(1), outcome: done, made: "a", limit: 1},
				{id: first, lane: probing, chain: a, began: second(3), outcome: "no answer"},
				{id: 2, lane: stopping, chain: a, verifier: -1, began: second(4), ended: second(6), outcome: done},
				{id: refused, lane: probing, chain: a, began: second(5), outcome: api.ReasonBudget},
				{id: renewal, lane: probing, chain: a, verifier: -1, began: second(7), outcome: api.ReasonRevoked},
			},
			ran: map[int]string{first: "d"}, states: map[string]api.State{"a": api.Stopped},
			left: map[string]int{"a": 0}, allowed: map[string]bool{"d": true}, excused: map[int]bool{},
		}
	}
	if breaches := lawful().check(); len(breaches) > 0 {
		t.Fatalf("a lawful history has the breaches %q", breaches)
	}
	for name, c := range map[string]struct {
		change func(*evidence)
		want   law
	}{
		"sent after the stop":  {func(e *evidence) { e.ops[first].began = second(7) }, lateCall},
		"woken after the stop": {func(e *evidence) { e.pauses = []pause{{0, second(2), second(7)}} }, lateCall},
		"renewed":              {func(e *evidence) { e.ops[renewal].outcome = done }, lateToken},
		"one call too many":    {func(e *evidence) { e.ran[refused] = "d" }, overspent},
		"delegation lost":      {func(e *evidence) { e.ops[0].made = "b" }, lostWrite},
		"stop lost":            {func(e *evidence) { e.states["a"] = api.Live }, lostWrite},
		"charge lost":          {func(e *evidence) { e.left["a"] = 1 }, lostWrite},
		"budget lost":          {func(e *evidence) { clear(e.left) }, lostWrite},
		"charged twice":        {func(e *evidence) { e.ops[0].limit = 2 }, overpaid},
		"live below the stop":  {func(e *evidence) { e.ops[renewal].made, e.states["b"] = "b", api.Live }, lostWrite},
		"excused, but late":    {func(e *evidence) { e.excused[first], e.ops[first].began = true, second(7) }, lateCall},
		"excused, but live":    {func(e *evidence) { e.excused[0], e.states["a"] = true, api.Live }, lostWrite},
		"sent after a close":   {func(e *evidence) { e.ops[2].lane, e.ops[first].began = closing, second(7) }, lateCall},
		"decision lost":        {func(e *evidence) { clear(e.allowed) }, lostWrite},
	} {
		e := lawful()
		c.change(&e)
		if breaches := e.check(); len(breaches) != 1 || len(breaches[c.want]) == 0 {
			t.Errorf("%s: want %q, got %q", name, c.want, breaches)
		}
	}
}
