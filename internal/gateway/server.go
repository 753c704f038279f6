package gateway

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/mandat/mandat/internal/gateway/httpguard"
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
	http.Handler
	Verifier *verify.Verifier

	log          *slog.Logger
	stopUpstream func()
}

// Open returns a server that admits calls. Streams that would never end by
// themselves end with ctx.
func Open(ctx context.Context, config ServerConfig) (*Server, error) {
	verifier, err := verify.New(ctx, config.Check)
	if err != nil {
		return nil, err
	}
	s := &Server{Verifier: verifier, log: config.Check.Logger, stopUpstream: func() {}}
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

func (s *Server) guardHTTP(config ServerConfig) (err error) {
	up := config.Upstream
	s.stopUpstream = up.Transport.CloseIdleConnections
	s.Handler, err = httpguard.New(httpguard.Config{
		Verifier: s.Verifier, Upstream: up.HTTP, Transport: up.Transport,
		Secret: up.Secret, Tools: config.Tools, MaxBody: config.Check.MaxBody, Log: s.log,
	})
	return err
}

// Close ends the upstream's work, and then gives the verifier's lease back.
func (s *Server) Close() {
	s.stopUpstream()
	if err := s.Verifier.Close(); err != nil {
		s.log.Warn("the next stop may wait for this gateway's lease to end", "error", err)
	}
}
