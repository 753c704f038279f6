//go:build linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// usedProof returns a request that the gateway has admitted once.
func (w *workload) usedProof(a agent, verifier int) (req *http.Request) {
	testenv.Eventually(w.t, "a call to be admitted", func() bool {
		return w.do(op{lane: probing, chain: a.chain, verifier: verifier}, func(_ context.Context, o *op) error {
			req = w.request(w.t.Context(), o)
			return cmp.Or(a.sign(req), refusal(client.Transport.RoundTrip(req)))
		}).outcome == done
	})
	return req
}

// awaitRefusal waits until a gateway is sure enough to give a reason.
func (w *workload) awaitRefusal(want string, try func() error) {
	w.t.Helper()
	var err error
	testenv.Eventually(w.t, "a verdict", func() bool { err = try(); return err == nil || err.Error() != "unavailable" })
	if err == nil || err.Error() != want {
		w.t.Errorf("want the refusal %q, got %v", want, err)
	}
}

func TestRedisThatForgetsRevivesNoChainAndNoProof(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, defaultLease, testenv.Binary(t)))
	live, stops := w.mustDelegate(0), 0
	for name, forget := range map[string]func(meanwhile func()){
		"flushed":     func(meanwhile func()) { meanwhile(); w.ask(w.redis, "FLUSHALL") },
		"restarted":   func(meanwhile func()) { meanwhile(); w.redis.Kill(); w.redis.Start() },
		"failed over": func(meanwhile func()) { w.failOver(meanwhile)() },
	} {
		t.Log("Redis is", name)
		stopped := w.mustDelegate(0)
		var used *http.Request
		forget(func() {
			used = w.usedProof(live, sharing)
			w.mustStop(stopped)
			stops++
			testenv.Eventually(t, "the stop to be streamed", func() bool { return w.streamed(w.redis) == stops })
		})
		// A new process has nothing in memory, and a Redis that may lack the stop.
		w.gateways[streaming].restart()

		w.awaitRefusal("invalid_proof", func() error { return refusal(client.Transport.RoundTrip(used)) })
		for v := range verifiers {
			w.usedProof(live, v)
			w.awaitRefusal(api.ReasonRevoked, func() error { return errors.New(w.call(probing, stopped, v)) })
		}
		testenv.Eventually(t, "the stream to be refilled", func() bool { return w.streamed(w.redis) == stops })
	}
	w.mustKeepLaws()
}

func TestStopLandsPastASilentStream(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, 2*time.Second, testenv.Binary(t)))
	bySync, byLease := w.mustDelegate(0), w.mustDelegate(0)
	w.usedProof(bySync, streaming)
	w.redisLink.Silence()
	w.mustStop(bySync)
	w.awaitRefusal(api.ReasonRevoked, func() error { return errors.New(w.call(probing, bySync, streaming)) })

	w.usedProof(byLease, streaming)
	losing(loseConnections)(w, w.gateways[streaming])
	w.mustStop(byLease)
	if got := w.call(probing, byLease, streaming); got != "unavailable" && got != api.ReasonRevoked {
		t.Errorf("a verifier that is cut off from both says %q", got)
	}
}

func TestEvictingRedisIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	const why = `its maxmemory-policy is "allkeys-lru", so it may evict stops; set it to noeviction`
	evicting, a := testenv.Redis(t, "--maxmemory-policy", "allkeys-lru").URL, e2etest.Serve(t)
	mustRefuse(t, "", why, "serve", "--data", t.TempDir(), "--redis", evicting)
	mustRefuse(t, "", why, "gateway", "--as", a.AddVerifier("files", a.URL+"/files"), "--http", a.URL, "--redis", evicting)
}
