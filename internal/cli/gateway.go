package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/revocation/redis"
	"github.com/mandat/mandat/verify"
)

// A gatewayMode is one kind of upstream.
type gatewayMode interface {
	// addTo adds the mode's flags and subcommands, and returns how it is chosen.
	addTo(cmd *cobra.Command, g *gateway) (usage string)
	// chosen reports whether the command line asks for the mode. command is
	// what follows "--".
	chosen(command []string) bool
	// open returns the handler, and what to call once it has stopped serving.
	// ctx ends when the shutdown begins.
	open(ctx context.Context, g *gateway, command []string) (handler http.Handler, stop func(), err error)
}

// gateway is what every mode shares.
type gateway struct {
	*app
	listen                   listenFlags
	config                   verify.Config
	redis, toolsFile         string
	secretFile, secretHeader string
	metrics                  string
	shareReplays             bool

	// These are set by the time a mode is opened.
	tools    toolsfile.File
	secret   httpguard.Secret
	log      *slog.Logger
	verifier *verify.Verifier
}

func (a *app) gatewayCommand() *cobra.Command {
	g := &gateway{app: a}
	modes := []gatewayMode{
		&httpMode{},
		&mcpMode{},
	}
	cmd := &cobra.Command{
		Short: "Check calls in front of a server that knows nothing of Mandat",
		Long: "Check calls in front of a server that knows nothing of Mandat. --as names the\n" +
			"credential from \"mandat verifier add\".\n\n" +
			"Each flag has a variable: --listen is MANDAT_LISTEN.",
		Example:     "  mandat gateway --as files.json --listen 127.0.0.1:8471 --http http://127.0.0.1:8000",
		Annotations: server,
		Args:        commandAfterDashes,
	}
	g.addFlags(cmd)
	g.addEvidenceFlags(cmd)
	var usages []string
	for _, mode := range modes {
		usages = append(usages, mode.addTo(cmd, g))
	}
	choice := strings.Join(usages, " | ")
	cmd.Use = "gateway --as FILE --listen ADDR [flags] (" + choice + ")"
	cmd.RunE = func(cmd *cobra.Command, command []string) error {
		var chosen []gatewayMode
		for _, mode := range modes {
			if mode.chosen(command) {
				chosen = append(chosen, mode)
			}
		}
		if len(chosen) != 1 {
			return usagef("give exactly one upstream: %s", choice)
		}
		return g.run(cmd.Context(), chosen[0], command)
	}
	return cmd
}

func commandAfterDashes(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return fmt.Errorf("unexpected argument %q: put -- before a command", withoutPassword(args[0]))
	}
	return nil
}

func (g *gateway) addFlags(cmd *cobra.Command) {
	g.listen.addTo(cmd, "")
	flags := cmd.Flags()
	flags.StringVar(&g.toolsFile, "tools", "", "read the tools' routes, tiers, scopes and labels from `FILE`")
	flags.StringVar(&g.redis, "redis", "", "follow stops through the Redis at `URL`")
	flags.BoolVar(&g.shareReplays, "share-replays", false, "keep used proofs in Redis, for several replicas of this gateway")
	flags.BoolVar(&g.config.RequireBodyHash, "require-body-hash", false, "refuse a body that its proof does not cover")
	flags.Int64Var(&g.config.MaxBody, "max-body", 8<<20, "the largest request body, in `BYTES`")
	flags.StringVar(&g.secretFile, "upstream-secret-file", "", "send the upstream the secret in `FILE`, which agents never see")
	flags.StringVar(&g.secretHeader, "upstream-secret-header", "Authorization", "the header for that secret, by `NAME`")
	require(cmd, "listen")
}

// load reads the files that the flags name.
func (g *gateway) load(ctx context.Context) (err error) {
	g.log = g.logger()
	if g.toolsFile != "" {
		if g.tools, err = toolsfile.Load(g.toolsFile); err != nil {
			return err
		}
	}
	if g.secretFile == "" {
		return nil
	}
	secret, err := g.readText(ctx, g.secretFile)
	if err != nil {
		return fmt.Errorf("--upstream-secret-file: %w", err)
	}
	g.secret, err = httpguard.NewSecret(g.secretHeader, secret)
	return err
}

func (g *gateway) run(ctx context.Context, mode gatewayMode, command []string) error {
	switch {
	case g.shareReplays && g.redis == "":
		return usagef("--share-replays needs --redis")
	case g.config.MaxBody <= 0:
		return usagef("--max-body must be above zero")
	}
	if err := g.load(ctx); err != nil {
		return err
	}
	listener, local, err := g.listen.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	if g.redis != "" {
		shared, err := redis.Open(ctx, g.redis)
		if err != nil {
			return err
		}
		defer shared.Close()
		if g.config.Stream = shared; g.shareReplays {
			g.config.Replays = shared
		}
	}
	if g.verifier, err = g.newVerifier(ctx); err != nil {
		return err
	}
	defer func() {
		if err := g.verifier.Close(); err != nil {
			g.log.Warn("the next stop may wait for this gateway's lease to end", "error", err)
		}
	}()
	stopMetrics, err := g.serveMetrics(ctx)
	if err != nil {
		return err
	}
	defer stopMetrics()
	handler, stop, err := mode.open(ctx, g, command)
	if err != nil {
		return err
	}
	defer stop()
	name, public := g.verifier.Name(), g.verifier.Audience()
	err = g.report(map[string]string{"verifier": name, "audience": public, "url": local, "listen": listener.Addr().String()}, func() {
		g.printf("the gateway %s is listening at %s; agents call %s\n", name, local, public)
	})
	if err != nil {
		return err
	}
	return serveUntil(ctx, listener, handler, g.log)
}

func (g *gateway) newVerifier(ctx context.Context) (v *verify.Verifier, err error) {
	if g.config.Credential, err = g.credentialPath(); err != nil {
		return nil, err
	}
	own, err := credential.Load(g.config.Credential)
	if err != nil {
		return nil, err
	}
	c, err := g.client(own)
	if err != nil {
		return nil, err
	}
	g.config.Transport, g.config.AllowHTTP, g.config.Logger = c.Transport, g.allowHTTP, g.log
	g.config.Observe = g.observer()
	return verify.New(ctx, g.config)
}
