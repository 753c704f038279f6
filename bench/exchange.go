package main

import (
	"fmt"
	"strings"
	"time"
)

// clients is how many agents ask the authority at once.
const clients = 64

// exchange measures delegations to fresh keys, with their consents.
func (r *run) exchange() {
	const narrower = `,"scope":["files:read"],"tier":"read","ttl":3600`
	a, target, bytes := r.serve(0), 8.0, 2000.0
	if r.postgres != "" {
		target, bytes = 12, 0
	}
	if r.postgres != "" && a.databaseCPU == nil {
		target = 0 // it is for both
	}
	a.addVerifier("files", filesAudience)
	lead := a.lead(filesGrant)
	parents := lead.children(clients)
	lead.children(500) // warms the server up
	cost := a.cost("exchange", r.scaled(10_000), func(i int) { parents[i%clients].delegate(narrower) })
	r.report(figure{work: "exchange: server CPU, 64 clients", value: cost.inV, unit: "V", target: target, detail: cost.String()})
	r.report(figure{work: "a delegation, stored", value: float64(cost.stored), unit: "B", target: bytes})

	large := a.leadNamed("large", largeGrant())
	cost = a.cost("exchange of one tool", r.scaled(2000), func(int) { large.delegate(`,"tools":{"files/tool_7":{}}`) })
	r.report(figure{work: "exchange: one tool of 1,000", value: cost.inV, unit: "V", target: target, detail: cost.String()})
	cost = a.cost("exchange of all tools", r.scaled(500), func(int) { large.delegate(narrower) })
	r.report(figure{work: "exchange: all of 1,000 tools", value: cost.inV, unit: "V", detail: cost.String()})
}

// cost is what each of many requests took from an authority.
type cost struct {
	cpu, v    time.Duration
	inV       float64
	database  string // its part of cpu
	stored    int64  // bytes
	perSecond float64
	latencies []time.Duration
}

// cost counts all of the server's CPU time and its database's, until its log has caught up.
func (a *authority) cost(name string, count int, request func(i int)) cost {
	a.catchUp()
	defer a.run.profile(a.process, strings.ReplaceAll(name, " ", "-"))()
	var v yardstick
	latencies := make([]time.Duration, count)
	size, cpu, database := a.records.size(), a.cpu(), a.postgresCPU()
	elapsed := timed(func() {
		v.during(func() {
			parallel(clients, count, func(i int) { latencies[i] = timed(func() { request(i) }) })
			a.catchUp()
		})
	})
	database = (a.postgresCPU() - database) / time.Duration(count)
	cpu = (a.cpu()-cpu)/time.Duration(count) + database
	c := cost{cpu, v.each(), v.in(cpu), "", (a.records.size() - size) / int64(count), float64(count) / elapsed.Seconds(), latencies}
	if a.databaseCPU != nil {
		c.database = fmt.Sprintf(" (Postgres %.1f V of it)", v.in(database))
	} else if a.run.postgres != "" {
		c.database = " (WITHOUT Postgres, whose processes are not in /proc)"
	}
	return c
}

func (a *authority) postgresCPU() time.Duration {
	if a.databaseCPU == nil {
		return 0
	}
	return a.databaseCPU()
}

func (c cost) String() string {
	return fmt.Sprintf("%s%s, V = %s; %.0f a second, p50 %s, p99 %s; %d B stored", micros(c.cpu), c.database, micros(c.v),
		c.perSecond, millis(percentile(c.latencies, 50)), millis(percentile(c.latencies, 99)), c.stored)
}
