package mcpwire

import (
	"context"
	"net/http"
	"sync"
)

// Session is a [Server] that holds a session with another for its user. It
// opens the session when first needed, and again if the server has lost it.
type Session struct {
	server Server
	hello  Object
	turn   chan struct{} // held during the handshake

	mu      sync.Mutex
	current *opened
}

// opened is the result of a handshake. A server need not give an id.
type opened struct {
	id, version string
	owner       string
}

// Hello returns the parameters of initialize for a client with no capabilities.
func Hello() Object {
	return Object{
		"protocolVersion": JSON(SessionRevision), "capabilities": Object{}.Value(),
		"clientInfo": JSON(map[string]string{"name": "mandat", "version": "1"}),
	}
}

// NewSession returns a session that opens with the given initialize parameters.
func NewSession(server Server, hello Object) *Session {
	return &Session{server: server, hello: hello, turn: make(chan struct{}, 1)}
}

// Begin sends the user's own initialize, and adopts the session that it opens.
// The reply has no stream. The user then sends notifications/initialized.
func (s *Session) Begin(ctx context.Context, req Request) (*Reply, error) {
	reply, state, err := s.initialize(ctx, req)
	if err == nil && reply.Message != nil && reply.Message.Result != nil {
		s.replace(nil, state)
	}
	return reply, err
}

func (s *Session) initialize(ctx context.Context, req Request) (*Reply, *opened, error) {
	reply, err := s.server.Send(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Close()
	state := &opened{id: reply.Header.Get(HeaderSession), owner: req.Owner}
	reply, err = reply.Collapse(ctx, s.server, state.address(req))
	if err != nil || reply.Message == nil || reply.Message.Result == nil {
		s.end(ctx, state) // a stream gives the id before it gives the answer
		return reply, &opened{}, err
	}
	state.version = reply.Message.Result.Text("protocolVersion")
	return reply, state, nil
}

// Send implements [Server].
func (s *Session) Send(ctx context.Context, req Request) (*Reply, error) {
	for retried := false; ; retried = true {
		if req.Message != nil && !req.Message.IsRequest() && s.state() == nil {
			return &Reply{Status: http.StatusAccepted}, nil // what it refers to is gone
		}
		state, refused, err := s.open(ctx, req)
		if state == nil {
			return refused, err
		}
		reply, err := s.server.Send(ctx, state.address(req))
		if err != nil || reply.Status != http.StatusNotFound || state.id == "" {
			return reply, err
		}
		if reply.Message != nil && reply.Message.Status() == http.StatusNotFound { // no such method
			return reply, nil
		}
		// The server did nothing with the message, so it is safe to repeat.
		if s.replace(state, nil); retried {
			return reply, nil
		}
		reply.Close()
	}
}

// open returns the session, or else the reply that refused it.
func (s *Session) open(ctx context.Context, req Request) (*opened, *Reply, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if state := s.state(); state != nil {
		return state, nil, nil
	}
	hello := req.WithMessage(NewRequest(Initialize, s.hello))
	hello.Header.Del(HeaderVersion)
	reply, state, err := s.initialize(ctx, hello)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case reply.Message == nil:
		return nil, reply, nil
	case reply.Message.Result != nil:
		Tell(ctx, s.server, state.address(req.WithMessage(NewNotification(Initialized, nil))))
	default:
		// A server that has no handshake may still take the request.
		if code, _ := reply.Message.Failure(); code != CodeNoMethod {
			if req.Message.IsRequest() {
				reply.Message = reply.Message.With("id", req.Message.ID)
			}
			return nil, reply, nil
		}
	}
	s.replace(nil, state)
	return state, nil, nil
}

func (o *opened) address(req Request) Request {
	req.Header = req.Header.Clone()
	if o.id != "" {
		req.Header.Set(HeaderSession, o.id)
	}
	if req.Header.Get(HeaderVersion) == "" && o.version != "" {
		req.Header.Set(HeaderVersion, encodeHeader(o.version))
	}
	return req
}

func (s *Session) state() *opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *Session) replace(old, next *opened) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == old {
		s.current = next
	}
}

// Close ends the session, if one is open.
func (s *Session) Close(ctx context.Context) {
	if state := s.state(); state != nil {
		s.replace(state, nil)
		s.end(ctx, state)
	}
}

func (s *Session) end(ctx context.Context, state *opened) {
	if state.id != "" {
		Tell(ctx, s.server, state.address(Request{Verb: http.MethodDelete, Header: http.Header{}, Owner: state.owner}))
	}
}
