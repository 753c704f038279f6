package mcpwire

import (
	"errors"
	"net/http"
	"strings"
)

const (
	noWebSocket = "MCP over WebSocket is not supported"
	noSSE       = "the HTTP+SSE transport of 2024 is not supported"
)

// These report a server that has another transport than Streamable HTTP.
var (
	errWebSocketServer = &Error{http.StatusBadGateway, CodeInternal, noWebSocket + ": use the server's Streamable HTTP endpoint, or run it as a command"}
	errSSEServer       = &Error{
		http.StatusBadGateway, CodeInternal,
		noSSE + ", and the MCP server has it at this URL: use its Streamable HTTP endpoint, often /mcp, or run it as a command",
	}
)

// ErrPostOnly is the answer for a GET outside a session, which is also how a client of HTTP+SSE begins.
var ErrPostOnly = &Error{http.StatusMethodNotAllowed, CodeInvalidRequest, "POST a JSON-RPC message, as Streamable HTTP does: " + noSSE}

// CheckURL refuses a server's URL whose scheme is of another transport.
func CheckURL(url string) error {
	if scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(url)), "://"); scheme == "ws" || scheme == "wss" {
		return errors.New(errWebSocketServer.Text)
	}
	return nil
}

// CheckTransport refuses a client's request that plainly begins another transport.
func CheckTransport(r *http.Request) error {
	switch {
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return Invalid(CodeInvalidRequest, "%s: use Streamable HTTP", noWebSocket)
	case r.Method == http.MethodGet && r.Header.Get(HeaderSession) == "" && strings.HasSuffix(strings.TrimSuffix(r.URL.Path, "/"), "/sse"):
		return ErrPostOnly
	}
	return nil
}
