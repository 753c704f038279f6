package api

import (
	"context"
	"net"
	"net/http"
	"time"
)

// Serve runs a server until ctx ends, and then gives the requests under way
// some grace to finish.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, grace time.Duration) error {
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
