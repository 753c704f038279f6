package gateway

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/verify"
)

// ServerConfig sets up the check in front of one upstream.
type ServerConfig struct {
	// Check needs a Logger and a MaxBody, which the guard shares.
	Check    verify.Config
	Upstream Upstream
	Tools    toolsfile.File
}

// An Upstream is what stands behind the check. It has one of HTTP, MCP and Command.
type Upstream struct {
	// HTTP is a plain API's base URL, and MCP a Streamable HTTP endpoint's.
	HTTP, MCP string
	// Transport reaches either, and becomes the gateway's own.
	Transport *http.Transport
	Secret    httpguard.Secret

	// Command is an MCP server on standard input and output. Env is all that it sees.
	Command, Env []string
	MaxProcesses int
	Stderr       io.Writer
}

// A Server is the handler in front of one upstream.
type Server struct {
	Verifier *verify.Verifier

	log      *slog.Logger
	relay    *relay.Relay
	handler  atomic.Pointer[http.Handler]
	upstream atomic.Pointer[Upstream]
	// adopt has the guard take new settings, or changes nothing.
	adopt     func(Upstream, toolsfile.File) error
	stopGuard func()
}

// Open returns a server that admits calls. Streams that would never end by
// themselves end with ctx.
func Open(ctx context.Context, config ServerConfig) (*Server, error) {
	verifier, err := verify.New(ctx, config.Check)
	if err != nil {
		return nil, err
	}
	s := &Server{Verifier: verifier, log: config.Check.Logger, relay: relay.New(config.Check.Logger), stopGuard: func() {}}
	s.upstream.Store(&config.Upstream)
	if config.Upstream.HTTP != "" {
		err = s.guardHTTP(config)
	} else {
		err = s.guardMCP(ctx, config)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// guardHTTP makes a new guard for each reload, since one keeps nothing between calls.
func (s *Server) guardHTTP(config ServerConfig) error {
	s.adopt = func(up Upstream, tools toolsfile.File) error {
		guard, err := httpguard.New(httpguard.Config{
			Verifier: s.Verifier, Upstream: up.HTTP, Transport: up.Transport,
			Secret: up.Secret, Tools: tools, Relay: s.relay, MaxBody: config.Check.MaxBody, Log: s.log,
		})
		if err == nil {
			s.handler.Store(&guard)
		}
		return err
	}
	return s.adopt(config.Upstream, config.Tools)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*s.handler.Load()).ServeHTTP(w, r)
}

// Reload takes new tools, and a new secret and transport for the same upstream.
// The lease, the sessions and the calls under way go on. After an error nothing
// has changed.
func (s *Server) Reload(up Upstream, tools toolsfile.File) error {
	if err := s.adopt(up, tools); err != nil {
		return err
	}
	s.upstream.Swap(&up).hangUp()
	return nil
}

// hangUp closes the connections that carry no call.
func (up *Upstream) hangUp() {
	if up.Transport != nil {
		up.Transport.CloseIdleConnections()
	}
}

// Close ends the upstream's work, and then gives the verifier's lease back.
func (s *Server) Close() {
	s.relay.Close()
	s.stopGuard()
	s.upstream.Load().hangUp()
	if err := s.Verifier.Close(); err != nil {
		s.log.Warn("the next stop may wait for this gateway's lease to end", "error", err)
	}
}
