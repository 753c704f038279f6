package gateway

import (
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/verify"
)

const healthPath, readyPath = "/healthz", "/readyz"

// The states of a server. Anybody may read them, so they give no cause.
const (
	ready         = "ready"
	waiting       = "waiting"       // for its first lease
	misconfigured = "misconfigured" // it needs a person
	unavailable   = "unavailable"   // it runs, but lacks its lease, room in its spool or the Redis of its used proofs
)

// A Status describes a server. One that does not run has no verifier and no audience.
type Status struct {
	Name     string `json:"-"`
	State    string `json:"state"`
	Verifier string `json:"verifier,omitzero"`
	Audience string `json:"audience,omitzero"`
}

func (rt *router) statuses() []Status {
	var all []Status
	for _, to := range rt.table.Load().routes {
		status := Status{Name: to.name, State: misconfigured}
		if to.waiting {
			status.State = waiting
		}
		if to.server != nil {
			v := to.server.verifier
			status = Status{to.name, unavailable, v.Name(), v.Audience()}
			if rt.admits(v.Status()) {
				status.State = ready
			}
		}
		all = append(all, status)
	}
	return all
}

// spoolMargin is the room below which a spool may not hold the next decision.
const spoolMargin = 16 << 10

// admits never takes refusals for a full spool: they can fill only three quarters of it.
func (rt *router) admits(v verify.Status) bool {
	return v.Ready && rt.maxSpool-v.SpoolBytes >= min(spoolMargin, rt.maxSpool/4) && (rt.replays == nil || !rt.replays.failing.Load())
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, "ok\n") // nobody is left to tell
}

// serveReadiness says yes while any server admits calls: a load balancer that
// dropped the gateway for one would take the others down. ?server=NAME asks about that one.
func (rt *router) serveReadiness(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	states, admits := map[string]string{}, false
	for _, status := range rt.statuses() {
		if !query.Has("server") || query.Get("server") == status.Name {
			admits = admits || status.State == ready
			states[status.Name] = status.State
		}
	}
	delete(states, "") // the flags' server has its name from the authority
	code := http.StatusServiceUnavailable
	switch started := rt.table.Load().started; {
	case admits && (started || query.Has("server")):
		code = http.StatusOK
	case len(states) == 0 && started && query.Has("server"):
		code = http.StatusNotFound
	}
	body, _ := json.Marshal(map[string]any{"ready": code == http.StatusOK, "servers": states}, json.Deterministic(true)) // names are UTF-8
	api.Write(w, code, api.Verbatim(body))
}

var serverReady = prometheus.NewDesc("mandat_gateway_server_ready", "1 while a server of the gateway admits calls.", []string{"server"}, nil)

// Describe implements [prometheus.Collector].
func (rt *router) Describe(to chan<- *prometheus.Desc) { to <- serverReady }

// Collect also reports the servers that have no verifier to do so.
func (rt *router) Collect(to chan<- prometheus.Metric) {
	for _, status := range rt.statuses() {
		if status.Name != "" {
			to <- prometheus.MustNewConstMetric(serverReady, prometheus.GaugeValue, float64(one(status.State == ready)), status.Name)
		}
	}
}
