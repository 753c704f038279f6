package mcpstdio

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// A stream takes the server's messages for one request, or with no request,
// those of a session that concern none.
type stream struct {
	request  *mcpwire.Message
	early    []*mcpwire.Message // they come before messages
	messages chan *mcpwire.Message
	ctx      context.Context
	end      context.CancelFunc
}

// exchange sends m, or with nil opens a session's stream. It calls done once
// the reply is finished with.
func (w *worker) exchange(ctx context.Context, m *mcpwire.Message, done func()) (*mcpwire.Reply, error) {
	if m != nil && !m.IsRequest() {
		defer done()
		w.mu.Lock()
		s := w.find(hasID(m.Params["requestId"]))
		w.mu.Unlock()
		if s != nil && m.Method == mcpwire.Cancelled {
			w.remove(s) // no response will come
			defer s.end()
		}
		return &mcpwire.Reply{Status: http.StatusAccepted}, w.send(ctx, m)
	}
	s := &stream{request: m, messages: make(chan *mcpwire.Message, backlog)}
	s.ctx, s.end = context.WithCancel(ctx)
	release := sync.OnceFunc(func() {
		// A stdio stream cannot be resumed, so a request that is left is cancelled.
		if s.end(); w.remove(s) && m != nil && m.Method != mcpwire.Initialize {
			w.tell(mcpwire.NewCancellation(m.ID))
		}
		done()
	})
	if !w.add(s) {
		release()
		return nil, mcpwire.Invalid(mcpwire.CodeInvalidRequest, "a request with this id is under way")
	}
	reply := &mcpwire.Reply{Status: http.StatusOK, Release: release}
	var first mcpwire.Event
	var err error
	if m != nil {
		if err = w.send(ctx, m); err == nil {
			first, err = w.next(s)
		}
	}
	if err != nil || first.Message.IsResponse() {
		release()
		reply.Message = first.Message
		return reply, err
	}
	var last *mcpwire.Event
	reply.Next = func() (e mcpwire.Event, err error) {
		switch {
		case last == nil:
			e = first
		case last.Message.IsResponse():
			return e, io.EOF
		default:
			e, err = w.next(s)
		}
		last = &e
		return e, err
	}
	return reply, nil
}

func (w *worker) next(s *stream) (mcpwire.Event, error) {
	if len(s.early) > 0 {
		m := s.early[0]
		s.early = s.early[1:]
		return mcpwire.Event{Message: m}, nil
	}
	select {
	case m := <-s.messages:
		return mcpwire.Event{Message: m}, nil
	case <-time.After(keepAlive):
		return mcpwire.Event{}, nil
	case <-s.ctx.Done():
		return mcpwire.Event{}, s.ctx.Err()
	case <-w.gone:
		if len(s.messages) > 0 {
			return mcpwire.Event{Message: <-s.messages}, nil
		}
		return mcpwire.Event{}, w.cause
	}
}

func (w *worker) add(s *stream) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.request != nil && slices.ContainsFunc(w.streams, hasID(s.request.ID)) {
		return false
	}
	if w.streams = append(w.streams, s); isSessions(s) || isWork(s) {
		s.early, w.early = w.early, nil
	}
	return true
}

// remove reports whether the stream was still waiting.
func (w *worker) remove(s *stream) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(w.streams)
	w.streams = slices.DeleteFunc(w.streams, func(other *stream) bool { return other == s })
	return len(w.streams) < before
}

// find returns the newest stream that passes the first test that any passes. It needs w.mu.
func (w *worker) find(tests ...func(*stream) bool) *stream {
	for _, test := range tests {
		for _, s := range slices.Backward(w.streams) {
			if test(s) {
				return s
			}
		}
	}
	return nil
}

func hasID(id []byte) func(*stream) bool {
	key := mcpwire.Key(id)
	return func(s *stream) bool { return s.request != nil && mcpwire.Key(s.request.ID) == key }
}

func isSessions(s *stream) bool { return s.request == nil }

// isWork reports a request during which a server may log or ask something.
func isWork(s *stream) bool {
	return s.request != nil && s.request.Method != mcpwire.Listen && !strings.HasSuffix(s.request.Method, "/list")
}

// streamFor guesses where stdio does not say. A wrong guess stays within the
// one owner that the process serves. It needs w.mu.
func (w *worker) streamFor(m *mcpwire.Message) *stream {
	subscription, progress := m.Meta()[mcpwire.MetaSubscription], m.Params["progressToken"]
	switch {
	case m.IsResponse():
		return w.find(hasID(m.ID), hasID([]byte(mcpwire.Text(m.ID)))) // some servers quote a number
	case subscription != nil:
		return w.find(hasID(subscription))
	case progress != nil:
		return w.find(func(s *stream) bool {
			return s.request != nil && mcpwire.Key(s.request.Meta()["progressToken"]) == mcpwire.Key(progress)
		}, isSessions)
	case m.IsRequest() || m.Method == "notifications/message" || m.Method == mcpwire.Cancelled:
		return w.find(isWork, isSessions)
	case w.key.session == "":
		return nil
	}
	return w.find(isSessions, isWork)
}

func (w *worker) deliver(m *mcpwire.Message) {
	if m.IsRequest() && m.Method == mcpwire.Ping {
		w.tell(mcpwire.NewResult(m.ID, nil))
		return
	}
	s, held := w.place(m)
	if s == nil {
		if !held {
			w.drop(m)
		}
		return
	}
	if m.IsResponse() {
		w.remove(s)
	}
	select {
	case s.messages <- m:
	case <-s.ctx.Done():
		w.drop(m)
	case <-w.stopping:
	}
}

func (w *worker) drop(m *mcpwire.Message) {
	if m.IsRequest() {
		w.tell(mcpwire.NewError(m.ID, mcpwire.CodeInternal, "no client is listening", nil))
	}
}

// place returns m's stream. With none, it reports whether m waits for the next.
func (w *worker) place(m *mcpwire.Message) (s *stream, held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s = w.streamFor(m)
	worthHolding := w.key.session != "" && (m.IsRequest() || strings.HasSuffix(m.Method, "/list_changed"))
	if s != nil || !worthHolding || len(w.early) >= maxEarly {
		return s, false
	}
	w.early = append(w.early, m)
	time.AfterFunc(earlyTime, func() { w.expire(m) })
	return nil, true
}

func (w *worker) expire(m *mcpwire.Message) {
	w.mu.Lock()
	i := slices.Index(w.early, m)
	if i >= 0 {
		w.early = slices.Delete(w.early, i, i+1)
	}
	w.mu.Unlock()
	if i >= 0 {
		w.drop(m)
	}
}
