package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/intake"
)

// Serve runs a server until ctx ends, and then gives the requests under way
// some grace to finish.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) error {
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = 10*time.Second, time.Minute, 128<<10 // twice the longest token
	server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	closeUnusedAtShutdown(server)
	listener = intake.Protect(server, listener)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}

// closeUnusedAtShutdown hangs up on connections that have brought no request,
// such as a client leaves when it dials ahead. Shutdown would wait five seconds
// for them, though it serves nothing that they send.
func closeUnusedAtShutdown(server *http.Server) {
	shutdown, begin := context.WithCancel(context.Background())
	server.RegisterOnShutdown(begin)
	var unused sync.Map // a connection to the function that spares it
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(conn, context.AfterFunc(shutdown, func() { _ = conn.Close() }))
		} else if spare, found := unused.LoadAndDelete(conn); found {
			spare.(func() bool)()
		}
	}
}

// cutGrace lets a last word out, after a stop, before the connection is cut.
const cutGrace = time.Second

// CutWhenDone frees a response that is stuck on a client who does not read.
// Call release before the handler returns.
func CutWhenDone(ctx context.Context, w http.ResponseWriter) (release func()) {
	cut := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(cut)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(cutGrace)) // the work has ended either way
	})
	return func() {
		if !stop() {
			<-cut
		}
	}
}
