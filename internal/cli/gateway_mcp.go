package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/mcpstdio"
	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

const defaultMaxProcesses = 64

// mcpMode is the gateway in front of an MCP server, at a URL or as a command.
type mcpMode struct {
	url          string
	env          []string
	maxProcesses int
}

func (m *mcpMode) addTo(cmd *cobra.Command, g *gateway) string {
	m.addServerFlags(cmd)
	cmd.Flags().IntVar(&m.maxProcesses, "max-processes", defaultMaxProcesses, "run at most `N` copies of the command, one for each session")
	cmd.Flags().Lookup("max-body").Usage += "; MCP has 32 MiB unless this lowers it"
	cmd.PreRun = func(cmd *cobra.Command, command []string) {
		if m.chosen(command) && !cmd.Flags().Changed("max-body") {
			g.config.MaxBody = mcpwire.MaxMessage
		}
	}
	cmd.Example += "\n  mandat gateway --as files.json --listen 127.0.0.1:8471 -- npx -y @modelcontextprotocol/server-filesystem /srv/app"
	cmd.AddCommand(g.toolsCommand())
	return "--mcp URL | -- COMMAND…"
}

func (m *mcpMode) addServerFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&m.url, "mcp", "", "the MCP server's Streamable HTTP endpoint, at `URL`")
	cmd.Flags().StringArrayVar(&m.env, "env", nil, "give the command the variable `NAME`, or NAME=VALUE (repeatable)")
}

func (m *mcpMode) chosen(command []string) bool { return m.url != "" || len(command) > 0 }

// server returns the part of a guard's configuration that reaches the server.
func (m *mcpMode) server(g *gateway, command []string) (config mcpguard.Config, stop func(), err error) {
	switch {
	case (m.url == "") == (len(command) == 0):
		return config, nil, usagef("give exactly one server: --mcp URL | -- COMMAND…")
	case m.url == "":
		return m.stdioServer(g, command)
	case len(m.env) > 0:
		return config, nil, usagef("--env is for a command, not for --mcp")
	}
	if u, err := url.Parse(m.url); err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return config, nil, usagef("--mcp must start with http:// or https://, and name a host and no user")
	}
	transport, err := g.transport()
	if err != nil {
		return config, nil, err
	}
	config.Server = mcpwire.Endpoint{URL: m.url, Transport: vouching{transport, g.secret}}
	return config, transport.CloseIdleConnections, nil
}

func (m *mcpMode) stdioServer(g *gateway, command []string) (config mcpguard.Config, stop func(), err error) {
	switch {
	case g.secretFile != "":
		return config, nil, usagef("--upstream-secret-file is for a URL").withHint("give a command its secret with --env NAME")
	case m.maxProcesses < 1:
		return config, nil, usagef("--max-processes must be at least 1")
	}
	env, err := process.CleanEnv(m.env...)
	if err != nil {
		return config, nil, usagef("--env: %v", err)
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return config, nil, failf("cannot run the server: %v", err).withHint("give the program and each argument as separate words after --")
	}
	pool := mcpstdio.New(mcpstdio.Config{Command: command, Env: env, MaxProcesses: m.maxProcesses, Stderr: escaping{g.stderr}, Log: g.log})
	return mcpguard.Config{Server: pool, Forget: pool.Forget, Resolve: realpath.Resolve}, pool.Close, nil
}

func (m *mcpMode) open(ctx context.Context, g *gateway, command []string) (http.Handler, func(), error) {
	if g.tools.HasRoutes() {
		return nil, nil, errors.New("the tools file: in front of an MCP server, a tool takes no route")
	}
	config, stopServer, err := m.server(g, command)
	if err != nil {
		return nil, nil, err
	}
	config.Verifier, config.MaxRequest, config.Log, config.Tools = g.verifier, g.config.MaxBody, g.log, map[string]mcpguard.Tool{}
	for name, tool := range g.tools.Tools {
		stated := mcpguard.Tool{Tier: tool.Tier, Scope: tool.Scope, Definition: tool.Definition}
		for _, label := range tool.Labels {
			stated.Labels = append(stated.Labels, verify.Label(label))
		}
		config.Tools[name] = stated
	}
	guard, err := mcpguard.New(config)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, guard.Drain)
	surveyed := make(chan struct{})
	go func() {
		defer close(surveyed)
		if len(config.Tools) > 0 {
			guard.Survey(ctx)
		}
	}()
	handler := func(w http.ResponseWriter, r *http.Request) {
		if !guard.Serves(r.URL.Path) {
			http.Error(w, "this gateway serves MCP at /mcp", http.StatusNotFound)
			return
		}
		guard.ServeHTTP(w, r)
	}
	return http.HandlerFunc(handler), func() {
		guard.Close()
		stopServer()
		<-surveyed
	}, nil
}

// vouching tells an upstream who calls, and gives it its own secret.
type vouching struct {
	next   http.RoundTripper
	secret httpguard.Secret
}

func (v vouching) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if caller, ok := verify.FromContext(req.Context()); ok {
		identity := http.Header{}
		httpguard.Identify(identity, caller)
		maps.Copy(req.Header, identity)
	}
	v.secret.Apply(req.Header)
	return v.next.RoundTrip(req)
}

// escaping shows a server's log, which may quote agents, as plain text.
type escaping struct{ to io.Writer }

func (e escaping) Write(data []byte) (int, error) {
	_, _ = fmt.Fprint(e.to, terminal.Text(string(data))) // a lost log must not stop the server
	return len(data), nil
}
