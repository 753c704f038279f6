package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"sync"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/mcpstdio"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

var errRoutes = errors.New("the tools file: in front of an MCP server, a tool takes no route")

// reachMCP returns the part of a guard's configuration that reaches the server.
func reachMCP(current func() *Upstream, log *slog.Logger) (config mcpguard.Config, stop func()) {
	up := current()
	if up.MCP != "" {
		config.Server = mcpwire.Endpoint{URL: up.MCP, Transport: vouching{current}}
		return config, up.hangUp
	}
	pool := mcpstdio.New(mcpstdio.Config{Command: up.Command, Env: up.Env, MaxProcesses: up.MaxProcesses, Stderr: escaping{up.Stderr}, Log: log})
	return mcpguard.Config{Server: pool, Forget: pool.Forget, Resolve: realpath.Trace}, pool.Close
}

func (s *Server) guardMCP(ctx context.Context, config ServerConfig) error {
	if config.Tools.HasRoutes() {
		return errRoutes
	}
	guarded, stopServer := reachMCP(s.upstream.Load, s.log)
	guarded.Verifier, guarded.MaxRequest, guarded.Log, guarded.Tools = s.Verifier, config.Check.MaxBody, s.log, config.Tools.Tools
	guarded.Relay = s.relay
	guard, err := mcpguard.New(guarded)
	if err != nil {
		stopServer()
		return err
	}
	context.AfterFunc(ctx, guard.Drain)
	var survey sync.WaitGroup
	if len(guarded.Tools) > 0 {
		survey.Go(func() { guard.Survey(ctx) })
	}
	s.stopGuard = func() {
		guard.Close()
		stopServer()
		survey.Wait()
	}
	s.adopt = func(_ Upstream, tools toolsfile.File) error {
		if tools.HasRoutes() {
			return errRoutes
		}
		guard.SetTools(tools.Tools)
		if len(tools.Tools) > 0 {
			go guard.Survey(ctx)
		}
		return nil
	}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !guard.Serves(r.URL.Path) {
			http.Error(w, "this gateway serves MCP at /mcp", http.StatusNotFound)
			return
		}
		guard.ServeHTTP(w, r)
	})
	s.handler.Store(&handler)
	return nil
}

// vouching tells an upstream who calls, and gives it its own secret.
type vouching struct{ upstream func() *Upstream }

func (v vouching) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if caller, ok := verify.FromContext(req.Context()); ok {
		identity := http.Header{}
		httpguard.Identify(identity, caller)
		maps.Copy(req.Header, identity)
	}
	up := v.upstream()
	up.Secret.Apply(req.Header)
	return up.Transport.RoundTrip(req)
}

// escaping shows a server's log, which may quote agents and onward URLs, as plain text without secrets.
type escaping struct{ to io.Writer }

func (e escaping) Write(data []byte) (int, error) {
	_, _ = fmt.Fprint(e.to, terminal.Text(string(relay.Hide(data)))) // a lost log must not stop the server
	return len(data), nil
}
