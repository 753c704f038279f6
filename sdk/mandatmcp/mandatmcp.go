// Package mandatmcp guards an MCP server that is built on the official Go SDK,
// in its own process and by the same rules as "mandat gateway".
//
//	guarded, err := mandatmcp.Guard(verifier, mcp.NewStreamableHTTPHandler(getServer, nil), mandatmcp.Options{})
//	defer guarded.Close()
//	mux.Handle("/mcp", guarded)
//	mux.Handle(guarded.MetadataPath(), guarded)
//
// It wraps the HTTP handler, because a proof covers the HTTP request. Use it in
// place of the SDK's auth middleware, which takes only bearer tokens.
package mandatmcp

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// Options are all optional.
type Options struct {
	// Tools says more of tools, by name, than their annotations can.
	Tools map[string]Tool
	// LocalPaths says that paths in arguments are on this machine. Symbolic links
	// are then followed before a path is judged, and clients' roots are withheld.
	LocalPaths bool
	// Logger hears of trouble with the server. The default is slog's.
	Logger *slog.Logger
}

// Tool is what a call of one tool needs.
type Tool struct {
	// Tier, if set, replaces the one that the tool's annotations give.
	Tier   grant.Tier
	Scope  []string
	Labels []verify.Label
}

// Handler is a guarded MCP endpoint.
type Handler struct{ guard *mcpguard.Guard }

// Guard returns a handler that passes to server, a Streamable HTTP handler,
// only the messages that v admits.
func Guard(v *verify.Verifier, server http.Handler, options Options) (*Handler, error) {
	config := mcpguard.Config{
		Verifier: v, Tools: map[string]toolsfile.Tool{}, Log: cmp.Or(options.Logger, slog.Default()),
		Server:          mcpwire.Endpoint{URL: v.Audience(), Transport: inProcess{server}},
		OneMetadataPath: true,
	}
	for name, tool := range options.Tools {
		config.Tools[name] = toolsfile.Tool{Tier: tool.Tier, Scope: tool.Scope, Labels: tool.Labels}
	}
	if options.LocalPaths {
		config.Resolve = realpath.Trace
	}
	guard, err := mcpguard.New(config)
	if err != nil {
		return nil, err
	}
	return &Handler{guard}, nil
}

// ServeHTTP serves the metadata at its path, and MCP at any other.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.guard.ServeHTTP(w, r) }

// MetadataPath returns where clients look for the RFC 9728 metadata.
func (h *Handler) MetadataPath() string { return h.guard.MetadataPath() }

// Close cancels the calls under way and ends every session.
func (h *Handler) Close() { h.guard.Close() }

// Caller returns the agent behind a request, given req.Extra.Header in a tool's
// handler. It reports false once that HTTP request is over.
//
// The SDK does not cancel a tool's context in every mode, so do long work under
// [verify.Caller.Watch].
func Caller(header http.Header) (*verify.Caller, bool) {
	found, _ := callers.Load(header.Get(callerHeader))
	caller, ok := found.(*verify.Caller)
	return caller, ok
}
