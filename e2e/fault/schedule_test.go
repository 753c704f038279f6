//go:build linux

package fault

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// enough is how often each kind of work must succeed, under a fault and after it.
	enough = 2
	// shortest is the least that a fault lasts.
	shortest = time.Second
	patience = 90 * time.Second
)

// trial is what happened under one fault. Its stages end when enough work has
// succeeded, not by the clock, so a busy machine only makes them longer.
type trial struct {
	fault
	began, healed, ended time.Time
}

// try injects a fault, sees work go on under it, heals it, and sees all work recover.
func (w *workload) try(f fault, pick int) trial {
	t := trial{fault: f, began: time.Now()}
	heal := f.inject(w, pick)
	injected, least := time.Now(), shortest
	if f.outlastsLease {
		least = w.lease * 11 / 10
	}
	time.Sleep(least)
	w.await(f.name+": work to go on", func() string { return lacking(w.since(injected), f.spares) })
	w.await(f.name+": the fault to bite", func() string {
		if f.breaks == 0 || slices.ContainsFunc(w.since(t.began), func(o op) bool {
			return o.lane&f.breaks != 0 && o.outcome != done && (o.outcome != "" || time.Since(o.began) > w.lease)
		}) {
			return ""
		}
		return "no call has failed or hung"
	})
	// Healing must not come to the rescue of work that the fault has caught.
	w.awaitWorkUnderWay(t, time.Now())
	heal()
	t.healed = time.Now()
	w.await(f.name+": recovery", func() string { return lacking(w.since(t.healed), everything&^f.ends) })
	w.awaitBalancer()
	t.ended = time.Now()
	// Nor must the next fault catch work that this one answers for.
	w.awaitWorkUnderWay(t, t.ended)
	return t
}

// awaitWorkUnderWay waits for the end of what began before a moment and must not fail.
func (w *workload) awaitWorkUnderWay(t trial, before time.Time) {
	w.t.Helper()
	w.await(t.name+": work under way to end", func() string {
		for _, o := range w.since(t.began.Add(-shortest)) {
			if o.lane&t.flawless != 0 && o.outcome == "" && !o.began.After(before) {
				return "a " + o.lane.String() + " hangs"
			}
		}
		return ""
	})
}

// await waits until there is nothing more to complain of.
func (w *workload) await(what string, complaint func() string) {
	w.t.Helper()
	for start := time.Now(); complaint() != ""; time.Sleep(25 * time.Millisecond) {
		if time.Since(start) > patience {
			w.t.Fatalf("waited %v for %s: %s", patience, what, complaint())
		}
	}
}

// lacking names a lane in which too little has succeeded.
func lacking(ops []op, lanes lane) string {
	for l := range lanes.each {
		if counts := outcomes(ops, l); counts[done] < enough {
			return fmt.Sprintf("%v: %v", l, counts)
		}
	}
	return ""
}

func outcomes(ops []op, lanes lane) map[string]int {
	counts := map[string]int{}
	for _, o := range ops {
		if o.lane&lanes != 0 {
			counts[o.outcome]++
		}
	}
	return counts
}

// during returns the operations that ended in the trial.
func (t trial) during(ops []op) []op {
	return slices.DeleteFunc(slices.Clone(ops), func(o op) bool { return o.ended.Before(t.began) || o.ended.After(t.ended) })
}

// slowest returns the longest that an operation took to succeed.
func slowest(ops []op, lanes lane) (longest time.Duration) {
	for _, o := range ops {
		if o.lane&lanes != 0 && o.outcome == done {
			longest = max(longest, o.ended.Sub(o.began))
		}
	}
	return longest.Round(10 * time.Millisecond)
}

// recovery is how long after the healing each of the lanes had next succeeded.
func (t trial) recovery(ops []op, lanes lane) (longest time.Duration) {
	for l := range lanes.each {
		first := t.ended
		for _, o := range ops {
			if o.lane == l && o.outcome == done && o.began.After(t.healed) && o.ended.Before(first) {
				first = o.ended
			}
		}
		longest = max(longest, first.Sub(t.healed))
	}
	return longest.Round(10 * time.Millisecond)
}

func (t trial) summary(all []op) string {
	ops := t.during(all)
	failures := map[string]int{}
	for _, o := range ops {
		if o.lane&everything != 0 && o.outcome != done {
			failures[fmt.Sprintf("%v: %.40s", o.lane, o.outcome)]++
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s, for %v: %d done; slowest call %v, supervised call %v, renewal %v, stop %v; recovery of calls %v, of all %v",
		t.name, t.healed.Sub(t.began).Round(100*time.Millisecond), outcomes(ops, everything)[done],
		slowest(ops, anyCall), slowest(ops, anyCharge), slowest(ops, renewing), slowest(ops, anyStop),
		t.recovery(ops, anyCall&^t.ends), t.recovery(ops, everything&^t.ends))
	for _, failure := range slices.Sorted(maps.Keys(failures)) {
		fmt.Fprintf(&text, "\n%5d × %s", failures[failure], failure)
	}
	return text.String()
}

// alongside is two faults at once.
func alongside(f, g fault) fault {
	both := f
	both.name, both.spares, both.flawless = f.name+" and "+g.name, f.spares&g.spares, f.flawless&g.flawless
	both.inject = func(w *workload, pick int) func() {
		healG, healF := g.inject(w, pick), f.inject(w, pick)
		return func() {
			healF()
			healG()
		}
	}
	return both
}
