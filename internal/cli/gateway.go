package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/verify"
)

const upstreamChoice = "--http URL | --mcp URL | -- COMMAND…"

func (a *app) gatewayCommand() *cobra.Command {
	var listen listenFlags
	var f upstreamFlags
	var config gateway.Config
	check := &config.Check
	cmd := &cobra.Command{
		Use:   "gateway --listen ADDR [flags] (--config FILE | --as FILE (" + upstreamChoice + "))",
		Short: "Check calls in front of servers that know nothing of Mandat",
		Long: "Check calls in front of a server that knows nothing of Mandat. --as names the\n" +
			"credential from \"mandat verifier add\". With --config, one gateway stands in\n" +
			"front of any number of servers.\n\n" +
			"Each flag has a variable: --listen is MANDAT_LISTEN. Files are read again when\n" +
			"they change, and on SIGHUP. /healthz and /readyz answer probes.",
		Example: "  mandat gateway --as files.json --listen 127.0.0.1:8471 --http http://127.0.0.1:8000\n" +
			"  mandat gateway --as files.json --listen 127.0.0.1:8471 -- npx -y @modelcontextprotocol/server-filesystem /srv/app\n" +
			"  mandat gateway --config gateway.yaml --listen 127.0.0.1:8471",
		Annotations: server,
		Args:        commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) (err error) {
			// MANDAT_CONFIG may be there for "mandat serve".
			if !isTyped(cmd, "config") && (f.HTTP != "" || f.MCP != "" || len(command) > 0) {
				config.File = ""
			}
			switch {
			case config.File == "" && (f.MCP != "" || len(command) > 0) == (f.HTTP != ""):
				return usagef("give exactly one upstream: %s", upstreamChoice).withHint("or describe any number of them with --config FILE")
			case config.ShareReplays && config.Redis == "":
				return usagef("--share-replays needs --redis")
			case isTyped(cmd, "connection") && f.Connection == "":
				return usagef("--connection is empty")
			case check.MaxBody <= 0:
				return usagef("--max-body must be above zero")
			case !cmd.Flags().Changed("max-body"):
				check.MaxBody = 0
			}
			if config.Origins, err = configfile.Origins(config.Origins); err != nil {
				return usagef("--allow-origin: %v", err)
			}
			if config.MaxProcesses = f.MaxProcesses; config.File != "" {
				err = checkBesideConfig(cmd, command, config)
			} else {
				config.Only, err = a.onlyServer(cmd.Context(), &f, command)
			}
			if err != nil {
				return err
			}
			return a.gateway(cmd.Context(), config, &listen)
		},
	}
	listen.addTo(cmd, "")
	f.addTo(cmd, "upstream", "read the tools' routes, tiers, scopes and labels from `FILE`")
	flags := cmd.Flags()
	flags.StringVar(&config.File, "config", "", "serve each of the servers in the YAML `FILE`")
	flags.StringSliceVar(&config.Origins, "allow-origin", nil, "let browser pages call from `ORIGIN`, such as https://app.example (repeatable)")
	flags.StringVar(&f.HTTP, "http", "", "forward to the HTTP API at `URL`")
	flags.StringVar(&f.Connection, "connection", "", "reach the upstream as each call's person, by the authority's connection `NAME`")
	flags.StringVar(&f.ConnectionEnv, "connection-env", "", "give the command that person's token in the `VARIABLE`")
	flags.IntVar(&f.MaxProcesses, "max-processes", 64, "run at most `N` copies of the command, one for each session")
	flags.StringVar(&config.Redis, "redis", "", "follow stops through the Redis at `URL`")
	flags.BoolVar(&config.ShareReplays, "share-replays", false, "keep used proofs in Redis, for several replicas of this gateway")
	flags.StringVar(&config.Metrics, "metrics", "", "serve Prometheus metrics at http://`ADDR`/metrics")
	flags.BoolVar(&check.RequireBodyHash, "require-body-hash", false, "refuse a body that its proof does not cover")
	flags.Int64Var(&check.MaxBody, "max-body", 8<<20, "the largest request body, in `BYTES`; MCP has 32 MiB unless this lowers it")
	flags.StringVar(&check.Recording.Dir, "spool", "", "keep decisions in `DIR` until they are shipped (default: beside the credential)")
	flags.Int64Var(&check.Recording.MaxBytes, "max-spool", gateway.DefaultMaxSpool, "refuse calls once the spool holds this many `BYTES`")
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

// checkBesideConfig refuses the flags of a single server. Their variables, which
// may be there for other commands, are ignored.
func checkBesideConfig(cmd *cobra.Command, command []string, config gateway.Config) error {
	for _, flagAndKey := range [][2]string{
		{"as", "as"}, {"http", "http"}, {"mcp", "mcp"}, {"tools", "tools"}, {"env", "env"}, {"connection", "connection"}, {"connection-env", "connection_env"},
		{"upstream-secret-file", "headers"}, {"upstream-secret-header", "headers"}, {"upstream-header", "headers"},
	} {
		if isTyped(cmd, flagAndKey[0]) {
			return usagef("--%s does not go with --config", flagAndKey[0]).withHint("give each server in the file its own %q", flagAndKey[1])
		}
	}
	// With these wrong, no server could ever start.
	switch recording := config.Check.Recording; {
	case len(command) > 0:
		return usagef("a command does not go with --config").withHint(`give it to a server in the file, as "command"`)
	case config.MaxProcesses < 1 || recording.MaxBytes < 0:
		return usagef("--max-processes must be at least 1, and --max-spool cannot be negative")
	case !slices.Contains([]verify.Durability{verify.Spooled, verify.Synced, verify.Shipped}, recording.Durability):
		return usagef("there is no durability %.40q: write spooled, synced or shipped", recording.Durability)
	}
	return nil
}

// onlyServer returns the server that the flags describe, or what is wrong with them.
func (a *app) onlyServer(ctx context.Context, f *upstreamFlags, command []string) (*gateway.Source, error) {
	if err := configfile.CheckConnection(f.Connection, f.ConnectionEnv, len(command) > 0, "--connection", "--connection-env"); err != nil {
		return nil, usagef("%v", err)
	}
	source := &gateway.Source{
		Files: append([]string{f.toolsFile}, f.secretFiles...),
		Read: func(ctx context.Context) (gateway.Upstream, toolsfile.File, error) {
			up, tools, err := f.read(ctx, a, command)
			if err == nil {
				err = up.Connect(f.Connection, f.ConnectionEnv)
			}
			return up, tools, err
		},
	}
	if _, _, err := source.Read(ctx); err != nil {
		return nil, err
	}
	return source, nil
}

func (a *app) gateway(ctx context.Context, config gateway.Config, listen *listenFlags) error {
	listener, local, err := listen.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	if config.Only != nil {
		own, err := a.credential()
		if err == nil && !watch.ReadsOnce(a.ca) {
			_, err = a.client(own) // for its hints
		}
		if err != nil {
			return err
		}
		config.Only.Credential, _ = a.credentialPath() // it has just been read
	}
	config.CA, config.Check.AllowHTTP, config.Check.Logger = a.ca, a.allowHTTP, a.logger()
	listen.follow(ctx, config.Check.Logger)
	return gateway.Run(ctx, config, listener, func(servers []gateway.Status) error {
		facts := map[string]any{"url": local, "listen": listener.Addr().String()}
		if config.Only != nil {
			facts["verifier"], facts["audience"] = servers[0].Verifier, servers[0].Audience
			return a.report(facts, func() {
				a.printf("the gateway %s is listening at %s; agents call %s\n", servers[0].Verifier, local, servers[0].Audience)
			})
		}
		byName, rows := map[string]gateway.Status{}, [][]string{}
		for _, s := range servers {
			byName[s.Name], rows = s, append(rows, []string{"  " + s.Name, s.State, s.Audience})
		}
		facts["servers"] = byName
		return a.report(facts, func() {
			a.printf("the gateway is listening at %s, for %s\n", local, wording.Count(len(servers), "server"))
			a.table(rows)
		})
	})
}
