package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

const upstreamChoice = "--http URL | --mcp URL | -- COMMAND…"

func (a *app) gatewayCommand() *cobra.Command {
	var listen listenFlags
	var f upstreamFlags
	var config gateway.Config
	check := &config.Server.Check
	cmd := &cobra.Command{
		Use:   "gateway --as FILE --listen ADDR [flags] (" + upstreamChoice + ")",
		Short: "Check calls in front of a server that knows nothing of Mandat",
		Long: "Check calls in front of a server that knows nothing of Mandat. --as names the\n" +
			"credential from \"mandat verifier add\".\n\n" +
			"Each flag has a variable: --listen is MANDAT_LISTEN. SIGHUP reloads its files.",
		Example: "  mandat gateway --as files.json --listen 127.0.0.1:8471 --http http://127.0.0.1:8000\n" +
			"  mandat gateway --as files.json --listen 127.0.0.1:8471 -- npx -y @modelcontextprotocol/server-filesystem /srv/app",
		Annotations: server,
		Args:        commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) (err error) {
			isMCP := f.MCP != "" || len(command) > 0
			switch {
			case isMCP == (f.HTTP != ""):
				return usagef("give exactly one upstream: %s", upstreamChoice)
			case config.ShareReplays && config.Redis == "":
				return usagef("--share-replays needs --redis")
			case check.MaxBody <= 0:
				return usagef("--max-body must be above zero")
			case isMCP && !cmd.Flags().Changed("max-body"):
				check.MaxBody = mcpwire.MaxMessage
			}
			if config.Server.Upstream, config.Server.Tools, err = f.read(cmd.Context(), a, command); err != nil {
				return err
			}
			return a.gateway(cmd.Context(), config, &listen, func(s *gateway.Server) error {
				upstream, tools, err := f.read(cmd.Context(), a, command)
				if err != nil {
					return err
				}
				return s.Reload(upstream, tools)
			})
		},
	}
	listen.addTo(cmd, "")
	f.addTo(cmd, "upstream", "read the tools' routes, tiers, scopes and labels from `FILE`")
	flags := cmd.Flags()
	flags.Lookup("upstream-secret-file").Usage += ", which agents never see"
	flags.StringVar(&f.HTTP, "http", "", "forward to the HTTP API at `URL`")
	flags.IntVar(&f.MaxProcesses, "max-processes", 64, "run at most `N` copies of the command, one for each session")
	flags.StringVar(&config.Redis, "redis", "", "follow stops through the Redis at `URL`")
	flags.BoolVar(&config.ShareReplays, "share-replays", false, "keep used proofs in Redis, for several replicas of this gateway")
	flags.StringVar(&config.Metrics, "metrics", "", "serve Prometheus metrics at http://`ADDR`/metrics")
	flags.BoolVar(&check.RequireBodyHash, "require-body-hash", false, "refuse a body that its proof does not cover")
	flags.Int64Var(&check.MaxBody, "max-body", 8<<20, "the largest request body, in `BYTES`; MCP has 32 MiB unless this lowers it")
	flags.StringVar(&check.Recording.Dir, "spool", "", "keep decisions in `DIR` until they are shipped (default: beside the credential)")
	flags.Int64Var(&check.Recording.MaxBytes, "max-spool", 256<<20, "refuse calls once the spool holds this many `BYTES`")
	flags.StringVar((*string)(&check.Recording.Durability), "durability", string(verify.Spooled),
		"admit a call once its decision is in a `STATE`: spooled, synced to disk, or shipped")
	flags.BoolVar(&check.Recording.OmitProofs, "omit-proofs", false, "keep agents' proofs, which hold the URL's path, out of the record")
	flags.StringVar(&check.Journal, "journal", "", "keep each call with its arguments' values in `FILE`, for \"mandat why\" and \"mandat grant\"")
	require(cmd, "listen")
	cmd.AddCommand(a.gatewayToolsCommand())
	return cmd
}

func commandAfterDashes(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return fmt.Errorf("unexpected argument %q: put -- before a command", withoutPassword(args[0]))
	}
	return nil
}

func (a *app) gateway(ctx context.Context, config gateway.Config, listen *listenFlags, reload func(*gateway.Server) error) error {
	listener, local, err := listen.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	own, err := a.credential()
	if err != nil {
		return err
	}
	c, err := a.client(own)
	if err != nil {
		return err
	}
	check := &config.Server.Check
	check.Credential, _ = a.credentialPath() // it has just been read
	check.Transport, check.AllowHTTP, check.Logger = c.Transport, a.allowHTTP, a.logger()
	return gateway.Run(ctx, config, listener, func(s *gateway.Server) error {
		a.onHangup(ctx, func() {
			listen.reload(check.Logger)
			logReload(check.Logger, "the upstream's settings", reload(s))
		})
		name, public := s.Verifier.Name(), s.Verifier.Audience()
		return a.report(map[string]string{"verifier": name, "audience": public, "url": local, "listen": listener.Addr().String()}, func() {
			a.printf("the gateway %s is listening at %s; agents call %s\n", name, local, public)
		})
	})
}
