package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/verify"
	"github.com/mandat/mandat/verify/metrics"
)

func (g *gateway) addEvidenceFlags(cmd *cobra.Command) {
	flags, r := cmd.Flags(), &g.config.Recording
	flags.StringVar(&r.Dir, "spool", "", "keep decisions in `DIR` until they are shipped (default: beside the credential)")
	flags.Int64Var(&r.MaxBytes, "max-spool", 256<<20, "refuse calls once the spool holds this many `BYTES`")
	flags.StringVar((*string)(&r.Durability), "durability", string(verify.Spooled),
		"admit a call once its decision is in a `STATE`: spooled, synced to disk, or shipped")
	flags.BoolVar(&r.OmitProofs, "omit-proofs", false, "keep agents' proofs, which hold the URL's path, out of the record")
	flags.StringVar(&g.metrics, "metrics", "", "serve Prometheus metrics at http://`ADDR`/metrics")
}

// observer returns the verifier's hook, if there is to be a metrics listener.
func (g *gateway) observer() func(verify.Observation) {
	if g.metrics == "" {
		return nil
	}
	return metrics.Observe
}

// serveMetrics has a listener of its own, since every path of the gateway's is
// the upstream's, and agents must not read them.
func (g *gateway) serveMetrics(ctx context.Context) (stop func(), err error) {
	if g.metrics == "" {
		return func() {}, nil
	}
	stopServing, err := serveMetrics(ctx, g.metrics, metrics.Handler(), g.log)
	if err != nil {
		return nil, err
	}
	unwatch := metrics.Watch(g.verifier)
	return func() {
		stopServing()
		unwatch()
	}, nil
}

func serveMetrics(ctx context.Context, address string, page http.Handler, log *slog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", page)
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := serveUntil(ctx, listener, mux, log); err != nil {
			log.Error("cannot serve metrics", "error", err)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}
