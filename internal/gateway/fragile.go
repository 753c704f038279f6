package gateway

import (
	"context"
	"encoding/hex"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// sparing keeps DELETE from a server on the Python SDK 1.8 or 1.9, which answers
// 500 to everybody for good once a session is ended.
type sparing struct {
	mcpwire.Server
	fragile atomic.Bool // by its latest handshake
}

// Send implements [mcpwire.Server].
func (s *sparing) Send(ctx context.Context, req mcpwire.Request) (*mcpwire.Reply, error) {
	if req.Verb == http.MethodDelete && s.fragile.Load() {
		return &mcpwire.Reply{Status: http.StatusNoContent}, nil
	}
	reply, err := s.Server.Send(ctx, req)
	if err == nil && req.Message.IsRequest() && req.Message.Method == mcpwire.Initialize {
		reply.Rewrite(func(m *mcpwire.Message) *mcpwire.Message {
			if m.Result != nil {
				s.fragile.Store(isOldPython(reply.Header.Get(mcpwire.HeaderSession), m.Result))
			}
			return m
		})
	}
	return reply, err
}

// isOldPython knows that SDK by its version, which it gives as the server's, and by a bare UUID as the id.
func isOldPython(session string, hello mcpwire.Object) bool {
	id, err := hex.DecodeString(session)
	release := hello.Object("serverInfo").Text("version")
	return err == nil && len(id) == 16 && hello.Text("protocolVersion") <= "2025-03-26" &&
		(strings.HasPrefix(release, "1.8.") || strings.HasPrefix(release, "1.9."))
}
