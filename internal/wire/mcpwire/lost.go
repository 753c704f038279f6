package mcpwire

import (
	"context"
	"fmt"
	"net/http"
)

// mayRepeat drops a session that a reply to req shows to be lost, and reports
// whether the server is sure to have done nothing with req.
//
// The specification's sign is 404. Many servers send 400, and some use either
// for other faults, even those of a tool that has run. So the fault is the
// session's only if a ping meets it too, and does not in a new session.
func (s *Session) mayRepeat(ctx context.Context, state *opened, req Request, reply *Reply) bool {
	if state.id == "" || complaint(reply) == "" {
		return false
	}
	if reply.IsNoSession() {
		s.lose(state)
		return true
	}
	ping := func(in *opened) (*Reply, error) {
		return Ask(ctx, s.server, in.address(req.WithMessage(NewRequest(Ping, nil))))
	}
	old, err := ping(state)
	if err != nil || complaint(old) == "" {
		return false
	}
	s.lose(state)
	if !req.Message.IsRequest() { // which does no work
		return true
	}
	answersIt := reply.Message != nil && Key(reply.Message.ID) == Key(req.Message.ID)
	asSpecified := reply.Status == http.StatusNotFound && old.Status == http.StatusNotFound && !answersIt
	if !asSpecified && complaint(old) != complaint(reply) {
		return false
	}
	state, _, _ = s.open(ctx, req)
	if state == nil {
		return false
	}
	fresh, err := ping(state)
	return err == nil && complaint(fresh) != complaint(old)
}

func (s *Session) lose(state *opened) {
	if s.replace(state, nil) && s.Lost != nil {
		s.Lost()
	}
}

// complaint returns the words of a reply that may stand for a lost session, or "".
func complaint(r *Reply) string {
	if r.Next != nil || r.Status != http.StatusNotFound && r.Status != http.StatusBadRequest {
		return ""
	}
	if r.Message == nil {
		return fmt.Sprint(r.Status, string(r.Text))
	}
	code, text := r.Message.Failure()
	if code == CodeNoMethod || r.Message.Result != nil {
		return ""
	}
	return fmt.Sprint(r.Status, code, text)
}

// IsNoSession reports whether the reply is [ErrNoSession].
func (r *Reply) IsNoSession() bool {
	if r.Status != ErrNoSession.Status || r.Message == nil {
		return false
	}
	_, text := r.Message.Failure()
	return text == ErrNoSession.Text
}
