package mcpwire

import (
	"bytes"
	"context"
	"net/http"
	"sync"
)

// Session is a [Server] that holds a session with another for its user. It
// opens the session when first needed, and again if the server has lost it.
type Session struct {
	// Lost, if set before the first use, hears that the server has lost the session.
	Lost func()

	server Server
	hello  Object
	turn   chan struct{} // held during the handshake

	mu      sync.Mutex
	current *opened
}

// opened is the result of a handshake. A server need not give an id.
type opened struct {
	id, version  string
	owner        string
	capabilities Object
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
	state.version, state.capabilities = reply.Message.Result.Text("protocolVersion"), reply.Message.Result.Object("capabilities")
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
		if err != nil || retried || !s.mayRepeat(ctx, state, req, reply) {
			return reply, err
		}
		if reply.Close(); req.Header.Get(HeaderLastEvent) != "" {
			return nil, Invalid(CodeInvalidRequest, "the stream cannot be resumed, since its session was lost")
		}
	}
}

// Open opens the session for a sender like that one. It returns the server's
// capabilities, or else the reply that refused it.
func (s *Session) Open(ctx context.Context, like Request) (capabilities Object, refusal *Reply, err error) {
	state, refusal, err := s.open(ctx, like)
	if state == nil {
		return nil, refusal, err
	}
	return state.capabilities, nil, nil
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
	if older := olderRevision(reply, s.hello.Text("protocolVersion")); err == nil && older != "" {
		hello.Message = NewRequest(Initialize, s.hello.With("protocolVersion", JSON(older)))
		reply, state, err = s.initialize(ctx, hello)
	}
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

// olderRevision returns the newest revision before asked that a refusal names, or "".
// A server should offer its own in a result, but some list theirs in an error.
func olderRevision(reply *Reply, asked string) string {
	if reply == nil {
		return ""
	}
	said := reply.Text
	if reply.Message != nil {
		said = reply.Message.Members["error"]
	}
	for _, revision := range []string{"2025-06-18", "2025-03-26", "2024-11-05"} {
		if revision < asked && bytes.Contains(said, []byte(revision)) {
			return revision
		}
	}
	return ""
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

// replace reports whether old was still the session.
func (s *Session) replace(old, next *opened) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != old {
		return false
	}
	s.current = next
	return true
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
