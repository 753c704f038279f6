//go:build linux

package fault

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const defaultLease = 15 * time.Second

func mustNotFail(t *testing.T, what string, ops []op, lanes lane) {
	t.Helper()
	for l := range lanes.each {
		counts := outcomes(ops, l)
		if maps.DeleteFunc(counts, func(outcome string, _ int) bool { return outcome == done }); len(counts) > 0 {
			t.Errorf("%s: a %v failed: %v", what, l, counts)
		}
	}
}

// A verifier that fell back on its lease would hold a stop up for longer than one.
func mustStopWithinLease(t *testing.T, what string, ops []op) {
	t.Helper()
	if took := slowest(ops, anyStop); took > defaultLease {
		t.Errorf("%s: a stop took %v", what, took)
	}
}

// It runs alone: a call that times out for want of CPU would fail it.
func TestLosingAReplicaOrRedisFailsNoCall(t *testing.T) {
	w := newWorkload(startCluster(t, defaultLease, testenv.Binary(t))).start(1)
	var trials []trial
	for i, f := range slices.Concat(authorityFaults, redisFaults) {
		trials = append(trials, w.try(f, i))
	}
	e := w.mustKeepLaws()
	for _, trial := range trials {
		t.Log(trial.summary(e.ops))
		// What began as the last fault was healing belongs to that one.
		ops := slices.DeleteFunc(slices.Clone(e.ops), func(o op) bool { return o.began.Before(trial.began) || o.began.After(trial.ended) })
		mustNotFail(t, trial.name, ops, trial.flawless)
		if trial.flawless&stopping != 0 {
			mustStopWithinLease(t, trial.name, ops)
		}
	}
}

// It runs alone, since it takes all the CPU that it can get.
func TestFloodOfTokenRequestsSparesSyncsAndOperators(t *testing.T) {
	// More than the two replicas let in at once, so that some have to queue.
	const flooders, stops = 1200, 5
	w := newWorkload(startCluster(t, defaultLease, testenv.Binary(t)))
	steady, victims := w.mustDelegate(0), make([]agent, stops)
	for i := range victims {
		victims[i] = w.mustDelegate(0)
	}
	var flood sync.WaitGroup
	var issued atomic.Int64
	ctx, end := context.WithCancel(t.Context())
	defer flood.Wait()
	defer end()
	form := url.Values{"grant_type": {api.GrantTokenExchange}, "subject_token": {steady.token}, "subject_token_type": {api.TypeAccessToken}}
	for range flooders {
		flood.Go(func() {
			for ctx.Err() == nil {
				if _, err := steady.client.Token(ctx, form); err == nil {
					issued.Add(1)
				}
			}
		})
	}
	testenv.Eventually(t, "the flood to rise", func() bool { return issued.Load() > flooders/4 })

	began, before := time.Now(), issued.Load()
	for _, victim := range victims {
		stop, err := client.Call(t.Context(), w.operator, api.Revoke, api.StopRequest{Target: api.Target{Name: victim.chain[0]}})
		must(t, err)
		if len(stop.Verifiers) != verifiers || slices.ContainsFunc(stop.Verifiers, func(c api.Confirmation) bool { return !c.Acknowledged }) {
			t.Errorf("not every verifier could sync: %+v", stop.Verifiers)
		}
		_, err = client.Call(t.Context(), w.operator, api.Parties, api.PartyQuery{Kind: api.Verifier})
		must(t, err)
		for v := range verifiers {
			if live, stopped := w.call(calling<<v, steady, v), w.call(probing, victim, v); live != done || stopped != api.ReasonRevoked {
				t.Errorf("at %s a live chain got %q, and a stopped one %q", verifierNames[v], live, stopped)
			}
		}
	}
	t.Logf("%d stops, lists and rounds of calls took %v, while %d tokens were issued", stops, time.Since(began), issued.Load()-before)
}
