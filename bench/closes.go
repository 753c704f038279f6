package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/verify"
)

const (
	closeRounds = 3
	// idleStops are timed before each round, and at most busyStops during it.
	idleStops = 5
	busyStops = 100
	// The first stop of a round comes with the closes, and the others after pauses.
	stopPause = 500 * time.Millisecond
)

// closes times an operator's stop, which waits for every verifier, while many
// sub-agents close at once.
func (r *run) closes() {
	a := r.serve(0)
	names, _ := a.runVerifiers(0, verifiers)
	lead := a.lead(reaching(names))
	r.closesAt(a, lead, "one verifier", `,"audience":["`+names[0]+`"]`)
	r.closesAt(a, lead, "every verifier", "")
}

func (r *run) closesAt(a *authority, lead *agent, reach, narrower string) {
	closers := make([]*agent, r.scaled(2000))
	var idle, busy, lasted []time.Duration
	for range closeRounds {
		parallel(clients, len(closers), func(i int) { closers[i] = lead.delegate(narrower) })
		victims := lead.children(idleStops + busyStops)
		revoke := func() time.Duration {
			defer time.Sleep(stopPause)
			victim := victims[0].client.Key.DID().String()
			victims = victims[1:]
			return timed(func() { a.revokeAtAll(victim) })
		}
		a.catchUp()
		r.await("the stops are stamped", a.records.stamped)
		for range idleStops {
			idle = append(idle, revoke())
		}
		var open atomic.Int64
		open.Store(int64(len(closers)))
		endProfile := r.profile(a.process, "closes")
		parallel(2, 2, func(side int) {
			if side == 0 {
				for first := true; len(victims) > 0 && (first || open.Load() > 0); first = false {
					busy = append(busy, revoke())
				}
				return
			}
			defer open.Store(0)
			lasted = append(lasted, timed(func() { parallel(len(closers), len(closers), func(i int) { closers[i].close() }) }))
		})
		endProfile()
	}
	usual := percentile(idle, 50)
	r.report(figure{
		work: fmt.Sprintf("stop during %d closes that reach %s, against idle", len(closers), reach), value: ratio(percentile(busy, 50), usual), unit: "×", target: 3,
		detail: fmt.Sprintf("idle %s; of %d, median %s, slowest %s; the closes took %.1f s", millis(usual), len(busy),
			millis(percentile(busy, 50)), millis(slices.Max(busy)), percentile(lasted, 50).Seconds()),
	})
}

// runVerifiers enrols and starts a range of them, and returns their names and credentials.
func (a *authority) runVerifiers(from, until int) (names, paths []string) {
	for i := from; i < until; i++ {
		name := fmt.Sprint("tool", i)
		path := a.addVerifier(name, "https://"+name+".example")
		a.verifier(verify.Config{Credential: path})
		names, paths = append(names, name), append(paths, path)
	}
	return names, paths
}

// reaching returns a grant for some verifiers.
func reaching(names []string) string {
	return `{"scope":["read"],"audience":["` + strings.Join(names, `","`) + `"]}`
}

func (a *agent) close() { ok(a.client.Revoke(a.run.ctx, a.token)) }
