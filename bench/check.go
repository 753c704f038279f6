package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/verify"
)

const (
	filesAudience = "https://files.example"
	filesGrant    = `{"scope":["files:read","files:write"],"tier":"write","depth":8,"tools":{"files/list_*":{},
		"files/read_text_file":{"args":{"path":{"path_under":["/srv/app"],"path_not_match":[".git",".env*"]},"head":{"max":200}}}}}`
	filesPath = "/srv/app/reports/2026/summary.txt"
	filesArgs = `{"path":"` + filesPath + `","head":100}`

	// Each kind of work takes rounds turns of a batch of operations.
	rounds = 100
	batch  = 100
	// strangers is how many first-seen tokens of each kind a round needs.
	strangers = 20
)

var filesCall = verify.Call{
	Tool: "read_text_file", Tier: grant.Read, Scope: []string{"files:read"}, Args: []byte(filesArgs), Body: []byte(filesArgs),
}

// largeGrant is filesGrant with a thousand tools, which goes by hash.
func largeGrant() string {
	var tools strings.Builder
	for i := range 998 {
		fmt.Fprintf(&tools, `"files/tool_%d":{"args":{"owner":{"equals":"acme"},"repo":{"equals":"payments"}},"other_args":"allow"},`, i)
	}
	return strings.Replace(filesGrant, `"tools":{`, `"tools":{`+tools.String(), 1)
}

// contender is one kind of check. prepare is not measured; what it returns is.
type contender struct {
	figure
	batch   int
	prepare func(i int) (check func())
	tally
}

// turn measures the process's CPU time for one batch.
func (c *contender) turn() {
	checks := make([]func(), c.batch)
	for i := range checks {
		checks[i] = c.prepare(c.count + i)
	}
	began := processCPU()
	for _, check := range checks {
		check()
	}
	c.add(processCPU()-began, c.batch)
}

// shipments can hold a verifier's records back in its spool.
type shipments struct{ held atomic.Bool }

func (s *shipments) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.held.Load() && r.URL.Path == event.Ship.Path {
		<-r.Context().Done()
		return nil, errors.Join(r.Context().Err(), r.Body.Close())
	}
	return client.Transport.RoundTrip(r)
}

func (r *run) check() {
	stops, agents := r.scaled(1_000_000), r.scaled(1000)
	a := r.serve(stops)
	var shipping shipments
	config := verify.Config{Credential: a.addVerifier("files", filesAudience), Transport: &shipping, Logger: slog.New(slog.DiscardHandler)}
	empty := liveHeap()
	var v *verify.Verifier
	loading := timed(func() { v = a.verifier(config) })
	if v.Status().Stops != stops {
		ok(fmt.Errorf("the verifier holds %d stops, not %d", v.Status().Stops, stops))
	}
	held := liveHeap() - empty
	memory := figure{
		work: "verifier memory, per stop", value: float64(held) / float64(stops), unit: "B", target: 100,
		detail: fmt.Sprintf("%d stops in %d MB, loaded in %.1f s", stops, held/1e6, loading.Seconds()),
	}

	lead := a.lead(filesGrant)
	parent := lead.below(7)
	shallow, deep := lead.children(agents), parent.children(agents)
	unseen, unlike := parent.children(rounds*strangers), make([]*agent, rounds*strangers)
	parallel(clients, len(unlike), func(i int) {
		unlike[i] = parent.delegate(fmt.Sprintf(`,"tools":{"files/list_*":{},"files/read_text_file":{"args":{"path":{"max_length":%d}}}}`, 100+i))
	})
	checkingWith := func(header http.Header, agents []*agent) func(int) func() {
		return func(i int) func() {
			request := agents[i%len(agents)].request(filesAudience+"/read", filesArgs)
			maps.Copy(request.Header, header)
			return func() { must(v.Check(request, filesCall)) }
		}
	}
	checking := func(agents []*agent) func(int) func() { return checkingWith(nil, agents) }
	traced := http.Header{api.TraceHeader: {"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"}}
	drain := func() { r.await("the spool is shipped", func() bool { return v.Status().SpoolBytes == 0 }) }
	introduce := func(agents []*agent) (heap int64) {
		(&contender{batch: len(agents), prepare: checking(agents)}).turn()
		drain()
		return liveHeap()
	}
	empty = introduce(shallow)
	perToken := float64(introduce(deep)-empty) / float64(agents)
	byHash := a.leadNamed("large", largeGrant()).below(7).children(min(agents, batch))
	introduce(byHash)
	a.catchUp()

	defer r.profile(nil, "check")()
	shipped := r.checkAndShip(checking(deep), drain, a)
	shipping.held.Store(true)
	contenders := []*contender{
		{figure: figure{work: "check: known token, depth 1"}, batch: batch, prepare: checking(shallow)},
		{figure: figure{work: "check: known token, depth 8", target: 1.5, bar: bar{"Mandat, known token, depth 8", true}}, batch: batch, prepare: checking(deep)},
		{figure: figure{work: "check: first-seen token, depth 8", target: 2.8, bar: bar{"Mandat, first-seen token, depth 8", true}}, batch: strangers, prepare: checking(unseen)},
		{figure: figure{work: "check: first-seen token and grant, depth 8"}, batch: strangers, prepare: checking(unlike)},
		{figure: figure{work: "check: known token by hash, 1,000 tools, depth 8"}, batch: batch, prepare: checking(byHash)},
		{figure: figure{work: "check: known token and a trace id, depth 8", target: 1.5}, batch: batch, prepare: checkingWith(traced, deep)},
	}
	r.compete(contenders)
	r.compete(peers(deep[0])) // apart, so that neither side collects the other's garbage
	r.report(figure{work: "check: depth 8 against depth 1", value: ratio(contenders[1].each(), contenders[0].each()), unit: "×", target: 1.1})
	r.report(figure{work: "check: by hash against inline", value: ratio(contenders[4].each(), contenders[1].each()), unit: "×", target: 1.1})
	r.figures = append(r.figures, shipped...)
	r.report(memory)
	r.report(figure{
		work: "verifier memory, per known token", value: perToken / 1000, unit: "kB",
		detail: fmt.Sprintf("a depth-8 token of %d bytes", len(deep[0].token)),
	})
}

// compete gives every contender, and V, the same conditions by taking turns.
func (r *run) compete(contenders []*contender) {
	var v yardstick
	runtime.GC()
	for range rounds {
		for _, c := range contenders {
			v.sample(strangers)
			c.turn()
		}
	}
	for _, c := range contenders {
		c.value, c.unit, c.detail = v.in(c.each()), "V", fmt.Sprintf("%s, V = %s", micros(c.each()), micros(v.each()))
		r.report(c.figure)
	}
}

// checkAndShip counts what a decision costs until it is in the authority's log.
func (r *run) checkAndShip(prepare func(int) func(), drain func(), a *authority) []figure {
	checks := make([]func(), rounds*batch)
	for i := range checks {
		checks[i] = prepare(i)
	}
	defer r.profile(a.process, "ship")()
	var v yardstick
	own, servers := processCPU(), a.cpu()
	for i, check := range checks {
		if i%batch == 0 {
			v.sample(strangers)
		}
		check()
	}
	drain()
	own = (processCPU() - own - v.cpu) / (rounds * batch)
	a.catchUp()
	servers = (a.cpu() - servers) / (rounds * batch)
	return []figure{
		{work: "check: known token, with its record shipped", value: v.in(own), unit: "V", detail: micros(own)},
		{work: "authority, per shipped record", value: v.in(servers), unit: "V", detail: micros(servers)},
	}
}
