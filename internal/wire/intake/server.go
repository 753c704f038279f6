package intake

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// The lobby's size, and about what its guests take of memory. What is on the
// heap counts double, since the collector lets as much garbage build up.
const (
	lobbyBytes      = 80 << 20
	connectionBytes = 12 << 10
	requestBytes    = 28 << 10
	fieldBytes      = 96 // a header's field, besides its text
	// unparsedFactor is for a header that is still arriving, and may be all tiny fields.
	unparsedFactor = 32
)

const (
	// usualHeaderBytes is the most header that a request can take out of the lobby.
	usualHeaderBytes = 32 << 10
	// lastWord is the time for a refusal to get out, or for a body that nobody wants to end.
	lastWord = 250 * time.Millisecond

	// A body that waits for room must not use up the window of its HTTP/2
	// connection, which the bodies that have room need in order to finish.
	streams, streamWindow = 128, 128 << 10
)

// past is a deadline that ends a read at once.
var past = time.Unix(1, 0)

// Protect puts a server's connections in a lobby while they are between
// requests, and each request until it is [Identified]. Serve the listener that it returns.
func Protect(server *http.Server, listener net.Listener) net.Listener {
	return protect(server, listener, lobbyBytes)
}

func protect(server *http.Server, listener net.Listener, size int64) net.Listener {
	l, next, observe := &lobby{free: size, overdraft: size / 2, aside: size}, server.Handler, server.ConnState
	var peers sync.Map // a net.Conn to its *peer
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		p := newPeer(l, conn)
		peers.Store(conn, p)
		return context.WithValue(ctx, peerKey{}, p)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if p, found := peers.Load(conn); found && !p.(*peer).follow(state) {
			peers.Delete(conn)
		}
		if observe != nil {
			observe(conn, state)
		}
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(peerKey{}).(*peer).serve(next, w, r)
	})
	server.HTTP2 = &http.HTTP2Config{
		MaxConcurrentStreams: streams, MaxReadFrameSize: 16 << 10,
		MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: streams * streamWindow,
	}
	return Meter(listener)
}

type (
	peerKey    struct{}
	requestKey struct{}
)

// serve runs a request as a guest. To cut it off ends its context and its
// reading, and leaves its handler a moment to say so.
func (p *peer) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	control := http.NewResponseController(w) // net/http's own writers have deadlines
	var cutting sync.WaitGroup
	g := &guest{cutOff: func() {
		cancel()
		cutting.Go(func() {
			_ = control.SetReadDeadline(past)
			_ = control.SetWriteDeadline(time.Now().Add(lastWord))
		})
	}}
	header := headerBytes(r)
	if header <= usualHeaderBytes {
		ctx = context.WithValue(ctx, requestKey{}, visit{p.lobby, g})
	}
	body := &watchedBody{ReadCloser: r.Body}
	if r = r.WithContext(ctx); r.ContentLength != 0 {
		r.Body = body
	}
	p.lobby.enter(g, requestBytes+2*(header+shortPart(r.ContentLength)))
	defer func() {
		wasCut := p.lobby.leave(g)
		cutting.Wait()
		if r.ProtoMajor > 1 {
			return
		}
		unread := r.ContentLength != 0 && !body.ended.Load()
		p.unread.Store(unread)
		if p.spent.Store(wasCut); wasCut {
			return
		}
		// What is left, to skip the body and send the reply, goes at the client's pace.
		p.lobby.enter(&p.guest, requestBytes+2*header)
		if unread {
			_ = control.SetReadDeadline(time.Now().Add(lastWord))
		}
	}()
	next.ServeHTTP(w, r)
}

// Identified lets a request out of the lobby, once its sender is known and owes
// no more bytes. Reading a [Body] that has an owner does so too.
func Identified(ctx context.Context) {
	if v, ok := ctx.Value(requestKey{}).(visit); ok {
		v.lobby.leave(v.guest)
	}
}

// StepAside takes a request out of the lobby until comeBack, for a short wait that
// its sender cannot prolong. If there is no room for that, the request must not wait.
func StepAside(ctx context.Context) (comeBack func(), fits bool) {
	if v, ok := ctx.Value(requestKey{}).(visit); ok {
		return v.lobby.stepAside(v.guest)
	}
	return nil, false
}

type visit struct {
	lobby *lobby
	guest *guest
}

func headerBytes(r *http.Request) int64 {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += fieldBytes + len(name) + len(value)
		}
	}
	return int64(size)
}

type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if err == io.EOF {
		b.ended.Store(true)
	}
	return n, err
}
