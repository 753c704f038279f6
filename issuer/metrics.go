package issuer

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mandat/mandat/internal/metrics"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	metricsPrefix = "mandat_authority_"
	// Anyone may scrape, and a scrape uses the database.
	maxScrapes    = 4
	scrapeTimeout = 5 * time.Second
	// maxWatched bounds the verifiers that get series of their own.
	maxWatched = 1000
)

// meters are one replica's metrics.
type meters struct {
	private   bool
	page      http.Handler
	registry  *prometheus.Registry
	checks    *metrics.Checks
	events    *prometheus.CounterVec
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMeters(private bool) *meters {
	m := &meters{
		private: private, registry: prometheus.NewRegistry(),
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricsPrefix + "events_total", Help: "Events that this replica added to the record.",
		}, []string{"kind"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricsPrefix + "requests_total", Help: "Requests answered.",
		}, []string{"route", "status"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricsPrefix + "request_duration_seconds", Help: "Time to answer a request.", Buckets: append(slices.Clip(metrics.Buckets[2:]), 10, 30),
		}, []string{"route"}),
	}
	// An alert on an increase misses a series that first appears at 1.
	for _, kind := range event.Kinds {
		m.events.WithLabelValues(string(kind))
	}
	m.checks = metrics.NewChecks(m.registry, metricsPrefix)
	m.registry.MustRegister(m.events, m.requests, m.durations,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.page = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	return m
}

// Metrics serves this replica's metrics to Prometheus, and asks nobody who they are.
func (s *Server) Metrics() http.Handler { return s.meters.page }

// sequenced counts an event. One replica adds each, so replicas' figures add up.
func (m *meters) sequenced(e *event.Event) {
	m.events.WithLabelValues(string(e.Topic().Kind)).Inc()
	if d := e.Decision; d != nil && d.Verdict != event.Asked {
		check := metrics.Check{Verifier: d.Verifier, Tool: d.Tool, Lead: d.Lead, Reason: d.Reason}
		if !d.Overrules {
			check.Duration = time.Duration(d.Micros) * time.Microsecond
		}
		m.checks.Observe(check)
	}
}

// serve measures every request, and adds /metrics unless that is private.
func (m *meters) serve(e *echo.Echo) {
	if !m.private {
		e.GET("/metrics", echo.WrapHandler(m.page))
	}
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			began := time.Now()
			if err := next(c); err != nil {
				c.Error(err)
			}
			route := c.Path() // the pattern, never the caller's text
			if route == "" {
				route = metrics.Other
			}
			m.requests.WithLabelValues(route, strconv.Itoa(c.Response().Status)).Inc()
			m.durations.WithLabelValues(route).Observe(time.Since(began).Seconds())
			return nil
		}
	})
}

// vitals reads the database at each scrape.
type vitals struct{ reports report.Reporter }

func (vitals) Describe(chan<- *prometheus.Desc) {}

func (v vitals) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricsPrefix+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	now, err := v.reports.Vitals(ctx)
	const upHelp = "1 if the database commits a write and answers this scrape."
	if err != nil {
		gauge("database_up", upHelp, 0, nil)
		return
	}
	gauge("database_up", upHelp, 1, nil)
	gauge("stops", "The number of the last stop.", float64(now.Stops), nil)
	gauge("log_entries", "Entries in the record, removed ones included.", float64(now.Entries), nil)
	gauge("log_queue", "Events that wait to be added to the record.", float64(now.Queued), nil)
	if o := now.OTLP; o != nil {
		gauge("otlp_lag_entries", "Entries that wait to be sent to the collector.", float64(o.Lag), nil)
		gauge("otlp_lag_seconds", "The age of the first of them.", float64(o.LagMillis)/1000, nil)
		gauge("otlp_missed_entries", "Entries that were passed, and that the collector lacks.", float64(o.Missed), nil)
	}
	names := slices.Sorted(maps.Keys(now.Leases))
	for _, name := range names[:min(len(names), maxWatched)] {
		h, labels := now.Leases[name], prometheus.Labels{"verifier": name}
		gauge("instances", "A verifier's processes that may hold a lease.", float64(h.Instances), labels)
		gauge("lease_age_seconds", "The longest that one of them has gone without a sync.", float64(h.LeaseAgeMillis)/1000, labels)
	}
}
