package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/jws"
)

const (
	verifiers = 50
	smallTree = 10
	// Stops and bare syncs take turns, of perTurn samples each.
	stopTurns = 10
	perTurn   = 20
)

// stop times a revocation from the operator's request to its reply.
func (r *run) stop() {
	a := r.serve(0)
	names, paths := a.runVerifiers(0, verifiers)
	lead := a.lead(reaching(names))
	largeTree := r.scaled(100_000)
	small, large := make([]string, stopTurns*perTurn), make([]string, min(max(300_000/largeTree, 1), 3))
	parallel(clients, len(small), func(i int) {
		top := lead.delegate("")
		top.children(smallTree - 1)
		small[i] = top.delegation
	})
	for i := range large {
		top := lead.delegate("")
		a.records.addSiblings(top.delegate("").delegation, largeTree-2)
		large[i] = top.delegation
	}
	syncers := make([]*syncer, verifiers)
	for i, path := range paths {
		syncers[i] = &syncer{run: r, client: a.operator.As(must(credential.Load(path)).Key), instance: "bare"}
	}
	a.catchUp()

	var head uint64
	revoke := func(delegation string) time.Duration {
		return timed(func() { head = a.revokeAt(delegation, verifiers) })
	}
	var syncs, smalls, larges []time.Duration
	endProfile := r.profile(a.process, "stop")
	for trees := range slices.Chunk(small, perTurn) {
		syncs = append(syncs, bareSyncs(syncers, head)...)
		for _, top := range trees {
			smalls = append(smalls, revoke(top))
		}
	}
	endProfile()
	var stamping time.Duration
	for _, top := range large {
		r.await("the stops are stamped", a.records.stamped)
		larges = append(larges, revoke(top))
		stamping = timed(func() { r.await("the stops are stamped", a.records.stamped) })
		if halted := must(client.Call(r.ctx, a.operator, api.Halted, api.StopQuery{Number: head})); halted.Count != largeTree {
			ok(fmt.Errorf("the stop halted %d delegations, not %d", halted.Count, largeTree))
		}
	}
	bare := percentile(syncs, 99)
	r.report(figure{
		work: "stop: tree of 10, p99 against 50 bare syncs", value: ratio(percentile(smalls, 99), bare), unit: "×", target: 3,
		detail: fmt.Sprintf("p50 %s, p99 %s; syncs p50 %s, p99 %s", millis(percentile(smalls, 50)), millis(percentile(smalls, 99)),
			millis(percentile(syncs, 50)), millis(bare)),
	})
	r.report(figure{
		work: fmt.Sprintf("stop: tree of %d, slowest of %d", largeTree, len(large)), value: ratio(slices.Max(larges), bare), unit: "×", target: 3,
		detail: fmt.Sprintf("median %s, slowest %s; stamped %.1f s later", millis(percentile(larges, 50)), millis(slices.Max(larges)), stamping.Seconds()),
	})
}

// revokeAt returns the number of a stop that so many verifiers acknowledged.
func (a *authority) revokeAt(name string, verifiers int) uint64 {
	stop := a.revoke(name)
	if len(stop.Verifiers) != verifiers || slices.ContainsFunc(stop.Verifiers, func(c api.Confirmation) bool { return !c.Acknowledged }) {
		ok(fmt.Errorf("stop %d was not acknowledged by exactly %d verifiers", stop.Number, verifiers))
	}
	return stop.Number
}

// syncer is a verifier's process that only sends syncs.
type syncer struct {
	run        *run
	client     *client.Client
	instance   string
	generation uint64
}

// join is the first sync, which tells the generation.
func (s *syncer) join(have uint64) {
	var lease api.Lease
	ok(must(jws.Parse(s.sync(have).Lease, api.MaxSignedBytes)).DecodeInsecure(&lease))
	s.generation = lease.Generation
}

func (s *syncer) sync(have uint64) api.SyncReply {
	request := api.SyncRequest{Instance: s.instance, Nonce: rand.Text(), Generation: s.generation, Have: have}
	return must(client.Call(s.run.ctx, s.client, api.Sync, request))
}

// bareSyncs times rounds in which every syncer syncs once, without waiting and
// with nothing to fetch. Then they leave, so that no stop waits for them.
func bareSyncs(syncers []*syncer, head uint64) []time.Duration {
	all := func(work func(*syncer)) { parallel(verifiers, verifiers, func(i int) { work(syncers[i]) }) }
	all(func(s *syncer) { s.join(head) })
	samples := make([]time.Duration, perTurn)
	for i := range samples {
		samples[i] = timed(func() { all(func(s *syncer) { s.sync(head) }) })
	}
	all(func(s *syncer) {
		must(client.Call(s.run.ctx, s.client, api.Leave, api.LeaveRequest{Instance: s.instance}))
	})
	return samples
}
