// Package metrics has the Prometheus series that the authority and verifiers
// share. No label takes more than a fixed number of values.
package metrics

import (
	"cmp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Other stands in for the label values past a bound.
const Other = "other"

// The bounds on label values, and on their combinations.
const (
	maxOutcomes = 2000 // verifier and reason
	maxTimed    = 500  // tool and lead, each with a whole histogram
)

// Buckets reach from a local check to a slow round trip, in seconds.
var Buckets = []float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5}

// Check is the outcome of one check. An allowed one has no reason, and one whose
// sender was not identified has no lead.
type Check struct {
	Verifier, Tool, Lead, Reason string
	Duration                     time.Duration
}

// Checks counts and times checks. It is safe for concurrent use.
type Checks struct {
	decisions *prometheus.CounterVec
	durations *prometheus.HistogramVec

	mu       sync.RWMutex
	outcomes map[[2]string]prometheus.Counter
	timed    map[[2]string]prometheus.Observer
}

// NewChecks registers the series under a prefix.
func NewChecks(registry prometheus.Registerer, prefix string) *Checks {
	c := &Checks{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "decisions_total", Help: "Calls decided, by verdict and reason.",
		}, []string{"verifier", "verdict", "reason"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "check_duration_seconds", Help: "Time that the check of an identified call took.", Buckets: Buckets,
		}, []string{"tool", "lead"}),
		outcomes: map[[2]string]prometheus.Counter{}, timed: map[[2]string]prometheus.Observer{},
	}
	registry.MustRegister(c.decisions, c.durations)
	return c
}

// Expect starts a verifier's count for a reason at 0. An alert on an increase
// misses a series that first appears at 1.
func (c *Checks) Expect(verifier, reason string) {
	c.newCounter(Check{Verifier: verifier, Reason: reason})
}

// Observe adds a check.
func (c *Checks) Observe(check Check) {
	c.mu.RLock()
	counter, timer := c.outcomes[[2]string{check.Verifier, check.Reason}], c.timed[[2]string{check.Tool, check.Lead}]
	c.mu.RUnlock()
	if counter == nil {
		counter = c.newCounter(check)
	}
	counter.Inc()
	if check.Lead == "" || check.Duration <= 0 {
		return
	}
	if timer == nil {
		timer = c.newTimer(check)
	}
	timer.Observe(check.Duration.Seconds())
}

func (c *Checks) newCounter(check Check) prometheus.Counter {
	c.mu.Lock()
	defer c.mu.Unlock()
	verdict := "allowed"
	if check.Reason != "" {
		verdict = "denied"
	}
	if len(c.outcomes) >= maxOutcomes {
		return c.decisions.WithLabelValues(Other, verdict, Other)
	}
	counter := c.decisions.WithLabelValues(check.Verifier, verdict, cmp.Or(check.Reason, "none"))
	c.outcomes[[2]string{check.Verifier, check.Reason}] = counter
	return counter
}

// newTimer gives a series only to a tool that was allowed, since a refused
// caller can make up any name.
func (c *Checks) newTimer(check Check) prometheus.Observer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if check.Reason == "" && len(c.timed) < maxTimed {
		// The error is for a name that is not UTF-8.
		if timer, err := c.durations.GetMetricWithLabelValues(cmp.Or(check.Tool, "none"), check.Lead); err == nil {
			c.timed[[2]string{check.Tool, check.Lead}] = timer
			return timer
		}
	}
	return c.durations.WithLabelValues(Other, Other)
}
