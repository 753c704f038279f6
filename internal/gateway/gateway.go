// Package gateway checks calls in front of servers that know nothing of Mandat.
//
// [Run] is the process. Read on in this order:
//
//   - source.go: where a server's settings come from, be it flags or an entry of the configuration.
//   - server.go: one verifier, its guard and its upstream, which listen nowhere.
//   - fleet.go and slot.go: the one loop that starts, reloads and ends servers, each apart from the others.
//   - routes.go: the handler, which sends a request to its server by a table that the loop publishes.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	series "github.com/mandat/mandat/internal/metrics"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/verify"
	"github.com/mandat/mandat/verify/metrics"
)

// DefaultMaxSpool bounds each server's spool, as it does a verifier's that is given no size.
const DefaultMaxSpool = 256 << 20

const (
	requestTimeout  = 2 * time.Minute // to read a request; a response may stream for longer
	shutdownTimeout = 5 * time.Second
	// firstTry is how long a connection waits for the servers' start, rather than hear 503.
	firstTry = 3 * time.Second
)

// Config sets up a gateway's process. It has either File or Only.
type Config struct {
	// File is the path of a configuration.
	File string
	// Only is the server that flags describe. It gets every path, and a
	// misconfiguration at its start ends the gateway.
	Only *Source

	// Check is every verifier's, where its entry says nothing else. It needs a Logger.
	// A MaxBody of zero is the default for the kind of upstream.
	Check        verify.Config
	MaxProcesses int
	Origins      []string
	// CA, if set, is a PEM file of more certificates to trust.
	CA string

	// Redis, if set, is the URL through which stops are followed.
	Redis string
	// ShareReplays keeps used proofs in that Redis too.
	ShareReplays bool
	// Metrics, if set, is an address for them alone: every path of the gateway's
	// may be an upstream's, and agents must not read them.
	Metrics string
}

// Run answers until ctx ends, and gives the requests under way a few seconds to
// finish. It calls started once, when the servers that can start have.
func Run(ctx context.Context, config Config, listener net.Listener, started func([]Status) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	log := config.Check.Logger
	f, err := newFleet(ctx, config, started)
	if err != nil {
		return err
	}
	defer f.shared.close()
	if config.Metrics != "" {
		prometheus.MustRegister(f.router)
		defer prometheus.Unregister(f.router)
		pages := map[string]http.Handler{"/metrics": metrics.Handler(), healthPath: http.HandlerFunc(serveHealth), readyPath: http.HandlerFunc(f.router.serveReadiness)}
		stop, err := series.Serve(ctx, config.Metrics, pages, log)
		if err != nil {
			return err
		}
		defer stop()
	}
	defer f.close()
	ended := make(chan error, 1)
	go func() {
		defer cancel()
		ended <- f.run(ctx)
	}()
	select {
	case <-f.tried:
	case <-time.After(firstTry):
	case <-ctx.Done():
		return <-ended
	}
	err = api.Serve(ctx, &http.Server{Handler: f.router, ReadTimeout: requestTimeout}, listener, shutdownTimeout, log)
	cancel()
	return errors.Join(<-ended, err)
}
