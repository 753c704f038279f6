package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/metrics"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/revocation/redis"
)

type serveFlags struct {
	listen  listenFlags
	config  issuer.Config
	redis   string
	secret  secretFlags
	metrics string
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the authority",
		Long: "Run the authority. With no flags it listens on loopback and keeps its records in\n" +
			"SQLite. The first start writes the operator's credential to DIR/operator.json.\n\n" +
			"Each flag has a variable: --listen is MANDAT_LISTEN. With OTEL_EXPORTER_OTLP_ENDPOINT,\n" +
			"the record is sent to that OpenTelemetry collector.",
		Args:        exactly(),
		Annotations: server,
		RunE:        func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), &f) },
	}
	f.listen.addTo(cmd, local.Address)
	flags, limits := cmd.Flags(), authority.DefaultLimits
	flags.StringVar(&f.config.URL, "url", "", "the public `URL`, which is the tokens' issuer (default: from --listen)")
	flags.StringVar(&f.redis, "redis", "", "carry stops through the Redis at `URL`")
	flags.StringVar(&f.config.Postgres, "postgres", "", "keep the records in the Postgres at `URL`")
	f.secret.addTo(flags, "the secret that seals the signing keys")
	flags.StringVar(&f.config.File, "config", "", "read identity providers and settings for approvals from `FILE`")
	flags.StringVar(&f.config.PolicyFile, "policy", "", "apply the CEL rules in `FILE`, and reload them when it changes")
	flags.DurationVar(&f.config.Lease, "lease", 15*time.Second, "how long a verifier admits calls without hearing from the authority")
	flags.Var((*span)(&f.config.Retention), "retention", "remove decisions and ended delegations after this long, such as 90d (default: keep all)")
	flags.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics only at http://`ADDR`/metrics (default: with all else)")
	flags.IntVar(&f.config.MaxTokenBytes, "max-token-bytes", limits.TokenBytes, "the longest token to issue")
	flags.IntVar(&f.config.MaxDelegations, "max-delegations", limits.LivePerLead, "live delegations for each lead")
	flags.IntVar(&f.config.MaxDelegationRate, "max-delegation-rate", limits.RatePerLead, "delegations a second for each lead")
	return cmd
}

func (a *app) serve(ctx context.Context, f *serveFlags) (err error) {
	go keepHeapFloor(ctx)
	config := f.config
	if config.Lease <= 0 || min(config.MaxTokenBytes, config.MaxDelegations, config.MaxDelegationRate) <= 0 {
		return usagef("--lease and the --max flags must be above zero")
	}
	config.Logger, config.PrivateMetrics, config.CAFile = a.logger(), f.metrics != "", a.ca
	config.OpenTelemetry = !daemon.IsSelf() // init's authority has a coding agent's variables, which are for that agent's own telemetry
	if config.DataDir, err = a.dataDir(); err != nil {
		return err
	}
	if config.Secret, err = a.secret(ctx, f.secret); err != nil {
		return err
	}
	listener, here, err := f.listen.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	config.URL = cmp.Or(config.URL, here)
	if config.Postgres == "" { // after listening, since hooks trust the port while the claim lasts
		release, err := datadir.Claim(ctx, config.DataDir)
		if errors.Is(err, datadir.ErrClaimed) {
			return failf("%v", err).withHint("stop it, or give another --data DIR; replicas need --postgres")
		} else if err != nil {
			return err
		}
		defer release()
	}
	if f.redis != "" {
		stream, err := redis.Open(ctx, f.redis)
		if err != nil {
			return err
		}
		defer stream.Close()
		config.Stream = stream
	}
	s, err := issuer.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	if err := local.Disown(config.DataDir); err != nil {
		return err
	}
	if config.PrivateMetrics {
		stop, err := metrics.Serve(ctx, f.metrics, map[string]http.Handler{"/metrics": s.Metrics()}, config.Logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	f.listen.follow(ctx, config.Logger)
	if err := a.announce(s.URL(), listener.Addr().String(), config.DataDir); err != nil {
		return err
	}
	return s.Serve(ctx, listener)
}

func (a *app) announce(url, address, dir string) error {
	facts := map[string]string{"url": url, "listen": address, "data": dir}
	if operator := filepath.Join(dir, local.OperatorFile); stat.Exists(operator) {
		facts["operator"] = operator
	}
	return a.report(facts, func() {
		a.printf("Mandat is serving at %s\n", url)
		operator := cmp.Or(facts["operator"], "no credential is here: operators give theirs with --as FILE")
		a.table([][]string{{"  listening on", address}, {"  data folder", dir}, {"  operator", operator}})
		a.printf("\nNext, in another terminal:\n")
		if a.data != "" || os.Getenv("MANDAT_DATA") != "" {
			absolute, _ := filepath.Abs(dir) // fails only without a working folder
			a.printf("  export MANDAT_DATA=%s\n", terminal.Word(cmp.Or(absolute, dir)))
		}
		a.printf("  mandat verifier add NAME --audience URL --out NAME.json\n")
		a.printf("  mandat agent add lead --grant FILE --out lead.json\n")
	})
}
