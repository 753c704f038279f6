package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/connect"
)

func (a *app) connectCommand() *cobra.Command {
	var listen string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "connect URL",
		Short: "Hold the key for an MCP host that cannot sign",
		Long: "Be an MCP server on standard input and output, or with --listen on loopback HTTP,\n" +
			"and pass each message, signed, to the gateway at URL.",
		Example: "  mandat connect --as reader.json http://127.0.0.1:8471/mcp",
		Args:    exactly("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.connect(cmd.Context(), connect.Config{URL: args[0], Wait: wait, Logger: a.logger()}, listen)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "serve HTTP on the loopback `ADDR`; any local program can then act as the agent")
	cmd.Flags().Var((*span)(&wait), "wait", "wait up to `DURATION` for an approval, then repeat the call")
	return cmd
}

func (a *app) connect(ctx context.Context, config connect.Config, listen string) error {
	agent, lead, err := a.agent()
	if err != nil {
		return err
	}
	if lead {
		defer endBriefly(ctx, agent)
	}
	config.Agent = agent
	own, err := a.credential()
	if err != nil {
		return err
	}
	// Without a folder for sessions, no hook has run either.
	if sessions, err := a.sessions(own); err == nil {
		config.Pick = sessions.Signers()
	}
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
