package api

import (
	"context"
	"net/http"
	"time"
)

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
