package cli

import (
	"context"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/connect"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
)

func (a *app) connectCommand() *cobra.Command {
	var listen string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "connect URL",
		Short: "Hold the key for an MCP host that cannot sign",
		Long: "Be an MCP server on standard input and output, or with --listen on loopback HTTP,\n" +
			"and pass each message, signed, to the gateway at URL. Without a credential,\n" +
			"you sign in at the gateway's authority, and again whenever that runs out.",
		Example: "  mandat connect https://gateway.example/files\n  mandat connect --as reader.json http://127.0.0.1:8471/mcp",
		Args:    exactly("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.connect(cmd.Context(), connect.Config{URL: args[0], Wait: wait, Logger: a.logger()}, listen)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "serve HTTP on the loopback `ADDR`; any local program can then act as the agent")
	cmd.Flags().Var((*span)(&wait), "wait", "wait up to `DURATION` for an approval, then repeat the call")
	return cmd
}

func (a *app) connect(ctx context.Context, config connect.Config, listen string) (err error) {
	if _, unnamed := a.credentialPath(); unnamed != nil {
		if config.Keeper, err = a.findSignIn(ctx, config.URL); err != nil {
			return usagef("%v, and there is no sign-in instead: %v", unnamed, err).withHint("check the URL and the network; or %s", explain(unnamed).Hint)
		}
		return a.serveHost(ctx, config, listen)
	}
	own, _ := a.credential() // connectAs reports an error
	if own.SignIn == nil {
		return a.connectAs(ctx, config, listen)
	}
	if config.Keeper, err = a.keeperOf(own); err != nil {
		return err
	}
	config.Pick = a.renewedSigners()
	return a.serveHost(ctx, config, listen)
}

// connectAs signs with a credential that no sign-in renews.
func (a *app) connectAs(ctx context.Context, config connect.Config, listen string) error {
	agent, lead, err := a.agent()
	if err != nil {
		return err
	}
	if lead {
		defer endBriefly(ctx, agent)
	}
	config.Agent = agent
	own, err := a.agentCredential()
	if err != nil {
		return err
	}
	if data := a.dataAbove(filepath.Dir(a.as)); data != "" {
		config.Wake = mcpinit.Waker(local.Site{Data: data, Issuer: own.Issuer}, config.URL)
	}
	// Without a folder for sessions, no hook has run either.
	if sessions, err := a.sessions(own); err == nil && !own.IsWorkload() {
		config.Pick = sessions.Signers()
	}
	return a.serveHost(ctx, config, listen)
}

func (a *app) serveHost(ctx context.Context, config connect.Config, listen string) error {
	proxy, err := connect.New(config)
	if err != nil {
		return usagef("%v", err)
	}
	if listen == "" {
		return proxy.ServeStdio(ctx, a.stdin, a.stdout)
	}
	listener, err := connect.Listen(ctx, listen)
	if err != nil {
		return failf("--listen: %v", err)
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String() + "/mcp"
	if err := a.report(map[string]string{"url": url}, func() { a.printf("point the MCP host at %s\n", url) }); err != nil {
		return err
	}
	return proxy.Serve(ctx, listener)
}
