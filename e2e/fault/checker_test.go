//go:build linux

package fault

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

// law is something that no history may show.
type law string

const (
	lateCall  law = "a call was admitted after its stop"
	lateToken law = "a chain grew or renewed after its stop"
	lostWrite law = "an acknowledged write was lost"
	overspent law = "a budget was overspent"
	overpaid  law = "a call was charged twice"
)

// evidence is all that the checker looks at.
type evidence struct {
	ops    []op
	pauses []pause
	// excused operations may lack their delegation or their decision, and break no other law.
	excused map[int]bool
	// ran has the decision of each call that reached the tool, whatever its caller heard.
	ran map[int]string

	// What the authority holds at the end:
	states  map[string]api.State // of delegations
	left    map[string]int       // of their budgets
	allowed map[string]bool      // decisions
}

// check returns the breaches of each law.
func (e evidence) check() map[law][]string {
	breaches := map[law][]string{}
	report := func(l law, format string, args ...any) {
		breaches[l] = append(breaches[l], fmt.Sprintf(format, args...))
	}
	stops, spent, sent := e.stops(), map[string]int{}, map[string]int{}
	forgotten := map[string]bool{} // the delegations that were rightly lost
	for _, o := range e.ops {
		decision, ran := e.ran[o.id]
		if ran && !e.allowed[decision] && !e.excused[o.id] {
			report(lostWrite, "call %d ran, and the record lacks its decision %s", o.id, decision)
		}
		if o.made != "" && e.states[o.made] == "" {
			if forgotten[o.made] = e.excused[o.id]; !forgotten[o.made] {
				report(lostWrite, "the delegation %s is unknown", o.made)
			}
		}
		for _, id := range o.chain {
			if ran {
				spent[id]++
			}
			if o.mayBeCharged() {
				sent[id]++
			}
			stop, stopped := stops[id]
			if stopped && o.made != "" && e.states[o.made] == api.Live {
				report(lostWrite, "the delegation %s is live below the stopped %s", o.made, id)
			}
			late := e.earliest(o).Sub(stop)
			switch {
			case !stopped || late <= 0:
			case ran:
				report(lateCall, "call %d at %s, at least %v after the stop of %s", o.id, append(verifierNames[:], "host")[o.verifier], late, id)
			case o.outcome == done && o.lane&anyStop == 0:
				report(lateToken, "operation %d, at least %v after the stop of %s", o.id, late, id)
			}
		}
	}
	for id := range stops {
		if e.states[id] != api.Stopped && !forgotten[id] {
			report(lostWrite, "the stopped delegation %s is %q", id, e.states[id])
		}
	}
	for _, o := range e.ops {
		left, known := e.left[o.made]
		switch n := spent[o.made]; {
		case o.limit == 0 || o.made == "":
		case n > o.limit:
			report(overspent, "%d calls ran under %s, which allows %d", n, o.made, o.limit)
		case !known:
			report(lostWrite, "the budget of %s is unknown", o.made)
		case left > o.limit-n:
			report(lostWrite, "%d calls ran under %s, which still has %d of %d", n, o.made, left, o.limit)
		case left < o.limit-sent[o.made]:
			report(overpaid, "at most %d calls passed under %s, which has only %d of %d", sent[o.made], o.made, left, o.limit)
		}
	}
	return breaches
}

// mayBeCharged is true of any call but one that its budget refused: a yes may
// have been lost, or overtaken by a stop.
func (o op) mayBeCharged() bool { return o.verifier >= 0 && o.outcome != api.ReasonBudget }

// stops says when each delegation's stop was first acknowledged.
func (e evidence) stops() map[string]time.Time {
	stops := map[string]time.Time{}
	for _, o := range e.ops {
		if o.lane&anyStop != 0 && o.outcome == done {
			if id := o.chain[len(o.chain)-1]; stops[id].IsZero() || o.ended.Before(stops[id]) {
				stops[id] = o.ended
			}
		}
	}
	return stops
}

// earliest is the first instant at which an operation can have been decided:
// when it was sent or, if its verifier was frozen then, when that woke.
func (e evidence) earliest(o op) time.Time {
	for _, p := range e.pauses {
		if p.verifier == o.verifier && o.began.After(p.from) && o.began.Before(p.until) {
			return p.until
		}
	}
	return o.began
}

// gather ends the work, and reads what the tool and the authority hold.
func (w *workload) gather() evidence {
	w.finish()
	e := evidence{
		ops: w.since(time.Time{}), pauses: w.pauses, excused: w.excused,
		states: map[string]api.State{}, left: map[string]int{},
	}
	e.ran, e.allowed = w.decisions()
	for query, more := (api.DelegationQuery{Ended: true, Limit: 1000}), true; more; more = query.After != "" {
		page := operate(w.cluster, api.Delegations, query)
		var ids []string
		for _, d := range page.Delegations {
			e.states[d.ID], ids = d.State, append(ids, d.ID)
		}
		for id, budgets := range operate(w.cluster, api.Budgets, api.BudgetQuery{Delegations: ids}).Budgets {
			left, err := strconv.Atoi(budgets["calls"].Left)
			must(w.t, err)
			e.left[id] = left
		}
		query.After = page.Next
	}
	return e
}

// decisions returns the calls that have reached the tool, and the record's
// decisions once the spools have shipped theirs.
func (w *workload) decisions() (ran map[int]string, allowed map[string]bool) {
	ran, allowed = map[int]string{}, map[string]bool{}
	var due []string
	for text, decision := range w.ran.Range {
		id, err := strconv.Atoi(text.(string))
		must(w.t, err)
		if ran[id] = decision.(string); !w.excused[id] {
			due = append(due, ran[id])
		}
	}
	missing := func(decision string) bool { return !allowed[decision] }
	query, patience := event.Query{Kind: event.KindDecision, Verdict: event.Allowed, Limit: 1000, Follow: new(int64(0))}, time.Now()
	for slices.ContainsFunc(due, missing) && time.Since(patience) < 30*time.Second {
		page := operate(w.cluster, event.List, query)
		for _, entry := range page.Entries {
			allowed[entry.Event.Decision.ID], patience = true, time.Now()
		}
		if *query.Follow = page.Tail; len(page.Entries) == 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return ran, allowed
}

// operate asks as the operator, until it gets an answer.
func operate[In, Out any](c *cluster, route api.Route[In, Out], in In) (out Out) {
	testenv.Eventually(c.t, route.Path, func() bool {
		var err error
		if out, err = client.Call(c.t.Context(), c.operator, route, in); err != nil {
			c.t.Logf("%s: %v", route.Path, err)
		}
		return err == nil
	})
	return out
}

// mustKeepLaws ends the work, and fails the test for each law that was broken.
func (w *workload) mustKeepLaws() evidence {
	e := w.gather()
	for broken, breaches := range e.check() {
		w.t.Errorf("%s, %d times; the first: %s", broken, len(breaches), breaches[0])
	}
	return e
}
