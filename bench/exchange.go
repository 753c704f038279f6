package main

import (
	"fmt"
	"time"
)

// clients is how many agents ask the authority at once.
const clients = 64

// exchange counts all of the server's CPU time for delegations, until they are
// in the log.
func (r *run) exchange() {
	const narrower = `,"scope":["files:read"],"tier":"read","ttl":3600`
	a := r.serve(0)
	a.addVerifier("files", filesAudience)
	lead := a.lead(filesGrant)
	parents := lead.children(clients)
	lead.children(500) // warms the server up
	a.catchUp()

	defer r.profile(a.process, "exchange")()
	var v yardstick
	latencies := make([]time.Duration, r.scaled(10_000))
	cpu := a.cpu()
	elapsed := timed(func() {
		v.during(func() {
			parallel(clients, len(latencies), func(i int) {
				latencies[i] = timed(func() { parents[i%clients].delegate(narrower) })
			})
			a.catchUp()
		})
	})
	cpu = (a.cpu() - cpu) / time.Duration(len(latencies))
	r.report(figure{
		work: "exchange: server CPU, 64 clients", value: v.in(cpu), unit: "V", target: 8,
		detail: fmt.Sprintf("%s, V = %s; %d at %.0f a second, p50 %s, p99 %s", micros(cpu), micros(v.each()), len(latencies),
			float64(len(latencies))/elapsed.Seconds(), millis(percentile(latencies, 50)), millis(percentile(latencies, 99))),
	})
}
