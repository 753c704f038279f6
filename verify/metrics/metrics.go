// Package metrics reports verifiers to Prometheus. It is a package of its own
// so that a tool server without metrics links none of Prometheus.
//
//	v, err := verify.New(ctx, verify.Config{Credential: "files.json", Observe: metrics.Observe})
//	defer metrics.Watch(v)()
//	mux.Handle("GET /metrics", metrics.Handler())
//
// The series join Prometheus's default registry, beside the program's own.
package metrics

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	shared "github.com/mandat/mandat/internal/metrics"
	"github.com/mandat/mandat/verify"
)

const prefix = "mandat_verifier_"

var checks = sync.OnceValue(func() *shared.Checks { return shared.NewChecks(prometheus.DefaultRegisterer, prefix) })

// Observe counts and times a check. Give it to [verify.Config].
func Observe(o verify.Observation) {
	checks().Observe(shared.Check{Verifier: o.Verifier, Tool: o.Tool, Lead: o.Lead, Reason: string(o.Reason), Duration: o.Duration})
}

// Watch reports a verifier's lease and spool until stop is called. Of two
// verifiers with one name, only the first is reported. It also starts the
// counts of allowed and of unavailable calls at 0.
func Watch(v *verify.Verifier) (stop func()) {
	checks().Expect(v.Name(), "")
	checks().Expect(v.Name(), string(verify.ReasonUnavailable))
	var registered []prometheus.Collector
	gauge := func(name, help string, read func(verify.Status) float64) {
		options := prometheus.GaugeOpts{Name: prefix + name, Help: help, ConstLabels: prometheus.Labels{"verifier": v.Name()}}
		if g := prometheus.NewGaugeFunc(options, func() float64 { return read(v.Status()) }); prometheus.Register(g) == nil {
			registered = append(registered, g)
		}
	}
	gauge("ready", "1 while the lease is current.", func(s verify.Status) float64 {
		if s.Ready {
			return 1
		}
		return 0
	})
	gauge("lease_age_seconds", "Time since the lease was asked for.", func(s verify.Status) float64 { return s.LeaseAge.Seconds() })
	gauge("stops", "Stops held in memory.", func(s verify.Status) float64 { return float64(s.Stops) })
	gauge("spool_bytes", "Decisions that wait to be shipped.", func(s verify.Status) float64 { return float64(s.SpoolBytes) })
	return func() {
		for _, g := range registered {
			prometheus.Unregister(g)
		}
	}
}

// Handler serves the default registry.
func Handler() http.Handler { return promhttp.Handler() }
