package main

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/mandat/mandat/verify"
)

// record measures what a decision takes in the database. Each has its own arguments and
// proof, and the agents take turns, so that no batch has two decisions of one agent.
func (r *run) record() {
	a := r.serve(0)
	v := a.verifier(verify.Config{Credential: a.addVerifier("files", filesAudience), Logger: slog.New(slog.DiscardHandler)})
	agents, count := a.lead(filesGrant).below(2).children(r.scaled(1000)), r.scaled(20_000)
	a.catchUp()
	size := a.records.compacted()
	for i := range count {
		call := filesCall
		call.Args = []byte(strings.Replace(filesArgs, "summary", strconv.Itoa(i), 1))
		call.Body = call.Args
		must(v.Check(agents[i%len(agents)].request(filesAudience+"/read", string(call.Body)), call))
		if i%10_000 == 9_999 { // the spool has its limit
			r.await("the spool is shipped", func() bool { return v.Status().SpoolBytes == 0 })
		}
	}
	r.await("the spool is shipped", func() bool { return v.Status().SpoolBytes == 0 })
	a.catchUp()
	grown := (a.records.size() - size) / int64(count)
	stored := figure{work: "record: a decision with its proof, after a full vacuum", unit: "B", detail: fmt.Sprintf("%d decisions; %d B each before it", count, grown)}
	if stored.value = float64(a.records.compacted()-size) / float64(count); r.postgres != "" {
		stored.target = 800
	}
	r.report(stored)
}
