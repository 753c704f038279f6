//go:build linux

package fault

import (
	"os"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
)

// skew keeps a clock within the minute that proofs allow.
const skew = 45 * time.Second

// fault is one way for a part to fail.
type fault struct {
	name string
	// spares is the work that must go on, and flawless the part of it that must
	// not fail even once under the default lease.
	spares, flawless lane
	// breaks is work that must be seen to fail, or the fault has not bitten.
	breaks lane
	// ends is work that does not come back.
	ends lane
	// outlastsLease keeps the fault on until every lease from before it has ended.
	outlastsLease bool
	// inject takes a number, to pick one of several like parts.
	inject func(w *workload, pick int) (heal func())
}

// toolCalls is what an agent's call to a tool can need.
const toolCalls = anyCall | anyCharge | renewing

func authorityFault(name string, inject func(w *workload, a *node) (heal func())) fault {
	return fault{name: name, spares: everything, flawless: toolCalls, inject: func(w *workload, pick int) func() {
		return inject(w, w.authorities[pick%len(w.authorities)])
	}}
}

// replicaLoss spares all work, so only the balancer shows that it has bitten.
func replicaLoss(name string, inject func(w *workload, a *node) (heal func())) fault {
	return authorityFault(name, func(w *workload, a *node) func() {
		heal := inject(w, a)
		testenv.Eventually(w.t, name+": the balancer to notice", w.balancer.backends[slices.Index(w.authorities[:], a)].down.Load)
		return heal
	})
}

func skewed(n *node, by time.Duration) (heal func()) {
	n.start(by)
	return func() { n.start(0) }
}

var authorityFaults = []fault{
	replicaLoss("one authority killed", func(_ *workload, a *node) func() {
		a.Kill()
		return func() { a.start(0) }
	}),
	replicaLoss("one authority paused", func(w *workload, a *node) func() { return freeze(w.t, a.Pid()) }),
	replicaLoss("one authority cut off", func(_ *workload, a *node) func() {
		a.back.Silence()
		a.front.Silence()
		return func() {
			a.back.Heal()
			a.front.Heal()
		}
	}),
	replicaLoss("one authority cut off from Postgres", func(_ *workload, a *node) func() {
		a.back.Cut()
		return a.back.Heal
	}),
	authorityFault("authorities restarted in turn", func(w *workload, _ *node) func() {
		for _, a := range w.authorities {
			a.restart()
			time.Sleep(2 * probeEvery)
			w.awaitBalancer()
		}
		return func() {}
	}),
	authorityFault("one authority's clock ahead", func(_ *workload, a *node) func() { return skewed(a, skew) }),
	authorityFault("one authority's clock behind", func(_ *workload, a *node) func() { return skewed(a, -skew) }),
}

// outage is a fault that leaves no authority able to answer.
func outage(name string, inject func(w *workload) (heal func())) fault {
	return fault{name: name, breaks: anyCall, outlastsLease: true, inject: func(w *workload, _ int) func() { return inject(w) }}
}

var outages = []fault{
	outage("both authorities killed", func(w *workload) func() {
		w.authorities[0].Kill()
		w.authorities[1].Kill()
		return func() {
			w.authorities[0].start(0)
			w.authorities[1].start(0)
		}
	}),
	{name: "Postgres restarted", breaks: anyCharge, inject: func(w *workload, _ int) func() {
		w.postgres.Stop()
		return w.postgres.Start
	}},
	outage("Postgres killed", func(w *workload) func() {
		w.postgres.Kill()
		return w.postgres.Start
	}),
	{name: "Postgres failed over to a synchronous standby", spares: everything, inject: func(w *workload, _ int) func() {
		standby := w.postgres.Standby()
		standby.Synchronize()
		synchronous := time.Now()
		w.await("work to go on with a standby", func() string { return lacking(w.since(synchronous), everything) })
		// The primary dies with commits that the standby lacks.
		standby.Link.Silence()
		testenv.Eventually(w.t, "a commit to wait", func() bool { return w.postgres.Query("SELECT count(*) "+awaitingStandby) != "0" })
		w.promote(standby)
		return func() {}
	}},
	outage("Postgres paused", func(w *workload) func() { return freeze(w.t, w.postgres.Pid()) }),
	outage("Postgres cut off", func(w *workload) func() {
		w.authorities[0].back.Silence()
		w.authorities[1].back.Silence()
		return func() {
			w.authorities[0].back.Heal()
			w.authorities[1].back.Heal()
		}
	}),
	outage("Postgres's disk full", func(w *workload) func() {
		fillDisk(w.t, w.postgres.Pid())
		return func() {
			w.postgres.Stop() // it has most likely given up by itself
			w.postgres.Start()
		}
	}),
}

// redisFault is given what it is sure to break: a loss of memory may catch no call.
func redisFault(name string, breaks lane, inject func(w *workload) (heal func())) fault {
	spared := everything &^ at(sharing)
	return fault{name: name, spares: spared, flawless: spared, breaks: breaks, inject: func(w *workload, _ int) func() { return inject(w) }}
}

var redisFaults = []fault{
	redisFault("Redis killed", at(sharing), func(w *workload) func() {
		w.redis.Kill()
		return w.redis.Start
	}),
	redisFault("Redis paused", at(sharing), func(w *workload) func() { return freeze(w.t, w.redis.Pid()) }),
	redisFault("Redis cut off", at(sharing), func(w *workload) func() {
		w.redisLink.Silence()
		return w.redisLink.Heal
	}),
	redisFault("Redis flushed", 0, func(w *workload) func() {
		w.ask(w.redis, "FLUSHALL")
		return func() {}
	}),
	redisFault("Redis failed over to a stale replica", 0, func(w *workload) func() {
		return w.failOver(func() {}) // the workload makes stops
	}),
}

func verifierFault(name string, v int, inject func(w *workload, g *node) (heal func())) fault {
	return fault{name: name, spares: everything &^ at(v), breaks: calling << v, inject: func(w *workload, _ int) func() {
		return inject(w, w.gateways[v])
	}}
}

func losing(how loss) func(*workload, *node) func() {
	return func(w *workload, g *node) func() {
		w.balancer.lose.Store(g.did, how)
		return func() { w.balancer.lose.Delete(g.did) }
	}
}

func verifierSkew(name string, by time.Duration) fault {
	f := verifierFault(name, streaming, func(_ *workload, g *node) func() {
		g.Signal(os.Interrupt) // gives its lease back
		_ = g.Wait()
		return skewed(g, by)
	})
	f.spares, f.breaks = everything, 0
	return f
}

var verifierFaults = []fault{
	// It has nothing but its lease between it and a stopped chain.
	verifierFault("a verifier without Redis cut off", syncing, losing(loseRequests)),
	releasedVerifierCutOff,
	verifierFault("a verifier's replies lost", streaming, losing(loseReplies)),
	verifierFault("a verifier killed", sharing, func(_ *workload, g *node) func() {
		g.Kill()
		return func() { g.start(0) }
	}),
	verifierFault("a verifier paused", syncing, func(w *workload, g *node) func() {
		thaw, from := freeze(w.t, g.Pid()), time.Now()
		return func() {
			w.pauses = append(w.pauses, pause{syncing, from, time.Now()})
			thaw()
		}
	}),
	func() fault {
		f := verifierFault("a verifier's disk full", streaming, func(w *workload, g *node) func() {
			fillDisk(w.t, g.Pid())
			return func() { freeDisk(w.t, g.Pid()) }
		})
		f.spares |= charging << streaming // the authority records these
		return f
	}(),
	verifierSkew("a verifier's clock ahead", skew),
	verifierSkew("a verifier's clock behind", -skew),
}
