package main

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/verify"
)

var budgetedGrant = strings.Replace(filesGrant, "{", `{"budget":{"calls":1000000000},`, 1)

// upkeep measures what else an authority does for agents and verifiers. These
// have no targets; they are what a deployment is sized by.
func (r *run) upkeep() {
	const requests = 3000
	a := r.serve(0)
	path := a.addVerifier("files", filesAudience)
	agents := a.lead(budgetedGrant).children(r.scaled(1000))
	measure := func(name string, work func(i int)) {
		cost := a.cost(name, requests, work)
		r.report(figure{work: "authority, per " + name, value: cost.inV, unit: "V", detail: cost.String()})
	}
	measure("refresh", func(i int) {
		holder := agents[i%len(agents)]
		holder.holding(holder.client, url.Values{"grant_type": {api.GrantRefreshToken}, "refresh_token": {holder.refreshToken}})
	})

	v := a.verifier(verify.Config{Credential: path})
	measure("supervised call", func(i int) {
		must(v.Check(agents[i%len(agents)].request(filesAudience+"/read", filesArgs), filesCall))
	})

	syncers := make([]*syncer, clients)
	for i := range syncers {
		syncers[i] = &syncer{run: r, client: a.operator.As(must(credential.Load(path)).Key), instance: fmt.Sprint(i)}
		syncers[i].join(0)
	}
	measure("sync", func(i int) { syncers[i%clients].sync(0) })
}
