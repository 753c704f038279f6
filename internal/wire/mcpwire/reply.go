package mcpwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
)

// Request is one exchange of the Streamable HTTP transport.
type Request struct {
	// Verb is POST with a Message, GET for a session's stream, or DELETE.
	Verb    string
	Header  http.Header
	Message *Message
	// Owner names the sender, so that a server can keep senders apart.
	Owner string
	// Lead is whose tree the sender is in, so that a server can share itself fairly.
	Lead string
}

// WithMessage returns a POST of m from the same sender and session.
func (r Request) WithMessage(m *Message) Request {
	r.Verb, r.Message, r.Header = http.MethodPost, m, r.Header.Clone()
	r.Header.Del(HeaderLastEvent)
	Mirror(r.Header, m, nil)
	return r
}

// Resuming returns a GET of the session's stream, or of what follows an event.
func (r Request) Resuming(lastEvent string) Request {
	r.Verb, r.Message, r.Header = http.MethodGet, nil, r.Header.Clone()
	if lastEvent != "" {
		r.Header.Set(HeaderLastEvent, lastEvent)
	}
	return r
}

// Server is anything that answers MCP. A reply's stream ends with the context.
type Server interface {
	Send(context.Context, Request) (*Reply, error)
}

// Reply is a server's answer: a message, a stream, or a status with some text.
type Reply struct {
	Status  int
	Header  http.Header
	Message *Message
	Text    []byte
	// Next returns a stream's events, then io.EOF. It is nil if there is no stream.
	Next func() (Event, error)
	// Release frees the stream. Use [Reply.Close].
	Release func()
}

// Close must be called when a reply is done with.
func (r *Reply) Close() {
	if r.Release != nil {
		r.Release()
	}
}

// SetHeader sets a header, or removes it if value is empty.
func (r *Reply) SetHeader(name, value string) {
	if r.Header == nil {
		r.Header = http.Header{}
	}
	if r.Header.Set(name, value); value == "" {
		r.Header.Del(name)
	}
}

// Rewrite passes each message through change, which drops it by returning nil.
func (r *Reply) Rewrite(change func(*Message) *Message) {
	if r.Message != nil {
		r.Message = change(r.Message)
	}
	if next := r.Next; next != nil {
		r.Next = func() (Event, error) {
			e, err := next()
			if e.Message != nil {
				e.Message = change(e.Message)
			}
			return e, err
		}
	}
}

// ErrUnanswered reports a stream that ended before its response.
var ErrUnanswered = errors.New("the MCP server ended the stream without an answer")

// ErrNotMCP reports an answer that holds no message.
var ErrNotMCP = errors.New("is not MCP")

func notMCP(status int) error {
	return fmt.Errorf("the answer, with HTTP status %d, %w", status, ErrNotMCP)
}

// Response waits for the response. Each message before it goes to other.
func (r *Reply) Response(other func(*Message)) (*Message, error) {
	if r.Message.IsResponse() {
		return r.Message, nil
	}
	if r.Next == nil {
		return nil, notMCP(r.Status)
	}
	for {
		switch e, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return nil, ErrUnanswered
		case err != nil:
			return nil, err
		case e.Message.IsResponse():
			return e.Message, nil
		case e.Message != nil:
			other(e.Message)
		}
	}
}

// Write sends the reply, each event as it comes. It returns the error that cut
// a stream short, after which [WriteEvent] can still add a last word.
func (r *Reply) Write(w http.ResponseWriter) error {
	header := w.Header()
	maps.Copy(header, r.Header)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	body := r.Text
	switch {
	case r.Next != nil:
		return r.stream(w)
	case r.Message != nil:
		header.Set("Content-Type", "application/json")
		body = r.Message.Bytes()
	case len(body) > 0:
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(body) // the client may have hung up
	return nil
}

func (r *Reply) stream(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(r.Status)
	for {
		e, err := r.nextOrFlush(w)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case e.Message.IsResponse():
			err = e.write(w)
		default:
			err = WriteEvent(w, e)
		}
		if err != nil {
			return err
		}
	}
}

// flushDelay is the longest that a header or a response waits for what follows it.
// So a prompt answer leaves in one piece, and not in three.
const flushDelay = 5 * time.Millisecond

func (r *Reply) nextOrFlush(w http.ResponseWriter) (Event, error) {
	flushed := make(chan struct{})
	timer := time.AfterFunc(flushDelay, func() {
		defer close(flushed)
		_ = http.NewResponseController(w).Flush() // the next write tells
	})
	e, err := r.Next()
	if errors.Is(err, io.EOF) {
		r.Close() // which may wait for the server
	}
	if !timer.Stop() {
		<-flushed
	}
	return e, err
}

// WriteEvent sends an event at once.
func WriteEvent(w http.ResponseWriter, e Event) error {
	if err := e.write(w); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// Tell sends a message that needs no answer, or a DELETE, as best it can.
func Tell(ctx context.Context, server Server, req Request) {
	if reply, err := server.Send(ctx, req); err == nil {
		reply.Close()
	}
}

// Ask sends a request for a client that can take only its response.
func Ask(ctx context.Context, server Server, req Request) (*Reply, error) {
	reply, err := server.Send(ctx, req)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return reply.Collapse(ctx, server, req)
}

// Collapse turns the stream that answers req into its response alone.
func (r *Reply) Collapse(ctx context.Context, server Server, req Request) (*Reply, error) {
	if r.Next == nil {
		return r, nil
	}
	other := func(m *Message) {
		switch {
		case m.IsRequest() && m.Method == Ping:
			Tell(ctx, server, req.WithMessage(NewResult(m.ID, nil)))
		case m.IsRequest():
			Tell(ctx, server, req.WithMessage(NewError(m.ID, CodeNoMethod, "this client takes no requests", nil)))
		}
	}
	response, err := r.Await(ctx, other, func(lastEvent string) (*Reply, error) { return server.Send(ctx, req.Resuming(lastEvent)) })
	return &Reply{Status: r.Status, Header: r.Header, Message: response}, err
}

// ResumePause comes before a broken stream is opened again.
const ResumePause = time.Second

// Await is [Reply.Response] for a server that may close the stream, and expect its
// client to come back for the rest.
func (r *Reply) Await(ctx context.Context, other func(*Message), resume func(lastEvent string) (*Reply, error)) (*Message, error) {
	var lastEvent string
	response, err := r.WatchIDs(&lastEvent).Response(other)
	for errors.Is(err, ErrUnanswered) && lastEvent != "" && client.Sleep(ctx, ResumePause) {
		if r, err = resume(lastEvent); err == nil {
			response, err = r.WatchIDs(&lastEvent).Response(other)
			r.Close()
		}
	}
	return response, err
}

// WatchIDs keeps the id of the latest event that has one in last, and returns r.
func (r *Reply) WatchIDs(last *string) *Reply {
	if next := r.Next; next != nil {
		r.Next = func() (Event, error) {
			e, err := next()
			*last = cmp.Or(e.ID, *last)
			return e, err
		}
	}
	return r
}
