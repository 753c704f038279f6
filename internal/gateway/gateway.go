// Package gateway checks calls in front of a server that knows nothing of Mandat.
//
// [Open] joins a verifier, a guard and an upstream into one [Server], which
// listens nowhere. [Run] is the process around it: Redis, metrics and the listener.
package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	series "github.com/mandat/mandat/internal/metrics"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation/redis"
	"github.com/mandat/mandat/verify/metrics"
)

const (
	requestTimeout  = 2 * time.Minute // to read a request; a response may stream for longer
	shutdownTimeout = 5 * time.Second
)

// Config sets up a gateway's process.
type Config struct {
	Server ServerConfig
	// Redis, if set, is the URL through which stops are followed.
	Redis string
	// ShareReplays keeps used proofs in that Redis too.
	ShareReplays bool
	// Metrics, if set, is an address for them alone: every path of the gateway's
	// is the upstream's, and agents must not read them.
	Metrics string
}

// Run calls ready, and then answers until ctx ends. It gives the requests under
// way a few seconds to finish.
func Run(ctx context.Context, config Config, listener net.Listener, ready func(*Server) error) error {
	check := &config.Server.Check
	if config.Redis != "" {
		shared, err := redis.Open(ctx, config.Redis)
		if err != nil {
			return err
		}
		defer shared.Close()
		if check.Stream = shared; config.ShareReplays {
			if err := shared.CheckReplays(ctx); err != nil {
				return fmt.Errorf("--share-replays: %w", err)
			}
			check.Replays = &loggedReplays{store: shared, log: check.Logger}
		}
	}
	if config.Metrics != "" {
		check.Observe = metrics.Observe
	}
	server, err := Open(ctx, config.Server)
	if err != nil {
		return err
	}
	defer server.Close()
	if config.Metrics != "" {
		defer metrics.Watch(server.Verifier)()
		stop, err := series.Serve(ctx, config.Metrics, metrics.Handler(), check.Logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	if err := ready(server); err != nil {
		return err
	}
	return api.Serve(ctx, &http.Server{Handler: server, ReadTimeout: requestTimeout}, listener, shutdownTimeout, check.Logger)
}
