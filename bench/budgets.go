package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/mandat/mandat/verify"
)

// budgets compares the rates of supervised calls under one budget and under many, in turns.
func (r *run) budgets() {
	const turns, calls = 10, 500
	a := r.serve(0)
	v := a.verifier(verify.Config{Credential: a.addVerifier("files", filesAudience)})
	count := r.scaled(1000)
	// Apart, calls share neither a budget nor their lead's part of the authority.
	leads, apart := make([]*agent, clients), make([]*agent, count)
	for i := range leads {
		leads[i] = a.leadNamed(fmt.Sprint("lead", i), budgetedGrant)
	}
	parallel(clients, count, func(i int) { apart[i] = leads[i%clients].delegate("") })
	team := a.leadNamed("nested", filesGrant).delegate(`,"budget":{"calls":1000000000}`)
	nested := make([]*agent, count)
	parallel(clients, count, func(i int) { nested[i] = team.delegate(`,"budget":{"calls":1000000}`) })

	kinds := []*struct {
		name    string
		agents  []*agent
		elapsed time.Duration
	}{{agents: apart}, {name: "a lead's budget", agents: a.lead(budgetedGrant).children(count)}, {name: "a parent's budget and their own", agents: nested}}
	turn := func(agents []*agent, first, calls int) time.Duration {
		requests := make([]*http.Request, calls)
		for i := range requests {
			requests[i] = agents[(first+i)%count].request(filesAudience+"/read", filesArgs)
		}
		a.catchUp()
		return timed(func() { parallel(clients, calls, func(i int) { must(v.Check(requests[i], filesCall)) }) })
	}
	for _, kind := range kinds {
		turn(kind.agents, 0, min(count, turns*calls)) // so that the tokens are known
	}
	for i := range turns {
		for _, kind := range kinds {
			kind.elapsed += turn(kind.agents, i*calls, calls)
		}
	}
	for _, kind := range kinds[1:] {
		r.report(figure{
			work: "supervised calls under " + kind.name + ", against separate ones", value: ratio(kinds[0].elapsed, kind.elapsed), unit: "×", floor: 2.0 / 3,
			detail: fmt.Sprintf("%.0f and %.0f a second", turns*calls/kind.elapsed.Seconds(), turns*calls/kinds[0].elapsed.Seconds()),
		})
	}
}
