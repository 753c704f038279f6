package mcpstdio

import (
	"context"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// discover passes on server/discover. An older server may exit on it or ignore it,
// which over stdio tells a client to fall back on a session. Over HTTP it takes an error.
func (w *worker) discover(ctx context.Context, m *mcpwire.Message, done func()) (*mcpwire.Reply, error) {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// A server that answers a later ping is not merely slow to start.
	probe := time.AfterFunc(discoverTime, func() {
		if _, err := w.ask(waiting, mcpwire.NewRequest(mcpwire.Ping, nil)); err == nil && client.Sleep(waiting, discoverTime) {
			giveUp()
		}
	})
	defer probe.Stop()
	defer done()
	response, err := w.ask(waiting, m)
	if err != nil {
		response = mcpwire.NewError(m.ID, mcpwire.CodeNoMethod, "method not found: the server did not answer it", nil)
	}
	return &mcpwire.Reply{Status: http.StatusOK, Message: response}, ctx.Err()
}

// ask returns the response to m, and drops what comes before it.
func (w *worker) ask(ctx context.Context, m *mcpwire.Message) (*mcpwire.Message, error) {
	reply, err := w.exchange(ctx, m, func() {})
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return reply.Response(func(*mcpwire.Message) {})
}
