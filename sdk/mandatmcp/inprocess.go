package mandatmcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/mandat/mandat/verify"
)

// The SDK gives a tool its request's header, but the context of the request
// that opened the session. So the header carries a random key to the caller.
const callerHeader = "Mandat-Caller"

var callers sync.Map // key → *verify.Caller

// inProcess is a transport to a handler, which streams as a network would.
type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	key := rand.Text()
	if caller, ok := verify.FromContext(req.Context()); ok {
		callers.Store(key, caller)
	}
	// The SDK's defence against DNS rebinding goes by the local address, and would
	// refuse a public name behind a proxy. The proof has already bound the URL.
	ctx, cancel := context.WithCancel(context.WithValue(req.Context(), http.LocalAddrContextKey, nil))
	req = req.Clone(ctx)
	req.Header.Set(callerHeader, key)
	if req.Body == nil {
		req.Body = http.NoBody
	}

	body, pipe := io.Pipe()
	context.AfterFunc(ctx, func() { _ = pipe.CloseWithError(ctx.Err()) })
	w := &pipeWriter{header: http.Header{}, pipe: pipe, started: make(chan *http.Response, 1)}
	go func() {
		defer callers.Delete(key)
		defer func() {
			if cause := recover(); cause != nil {
				_ = pipe.CloseWithError(fmt.Errorf("the handler panicked: %v", cause))
			}
			w.WriteHeader(http.StatusOK)
			_ = pipe.Close()
		}()
		t.handler.ServeHTTP(w, req)
	}()
	select {
	case resp := <-w.started:
		resp.Body = hangUp{body, cancel}
		return resp, nil
	case <-ctx.Done():
		cancel()
		return nil, ctx.Err()
	}
}

// hangUp ends the handler's request when the body is closed.
type hangUp struct {
	io.Reader
	cancel context.CancelFunc
}

func (h hangUp) Close() error {
	h.cancel()
	return nil
}

type pipeWriter struct {
	header  http.Header
	pipe    *io.PipeWriter
	once    sync.Once
	started chan *http.Response
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	w.once.Do(func() { w.started <- &http.Response{StatusCode: status, Header: w.header.Clone(), ContentLength: -1} })
}

func (w *pipeWriter) Write(data []byte) (int, error) {
	w.Flush()
	return w.pipe.Write(data)
}

func (w *pipeWriter) Flush() { w.WriteHeader(http.StatusOK) }
