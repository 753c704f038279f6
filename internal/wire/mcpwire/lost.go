package mcpwire

import (
	"context"
	"fmt"
	"net/http"
)

// isLost reports whether a reply to req means that the server has lost the
// session, and if so whether it is sure to have done nothing with req.
//
// The specification's sign is 404. Many servers send 400, and some use either
// for other faults, even those of a tool that has run. A ping tells them apart.
func (s *Session) isLost(ctx context.Context, state *opened, req Request, reply *Reply) (lost, untouched bool) {
	said := complaint(reply)
	if state.id == "" || said == "" {
		return false, false
	}
	answersIt := req.Message.IsRequest() && reply.Message != nil && Key(reply.Message.ID) == Key(req.Message.ID)
	if reply.IsNoSession() || reply.Status == http.StatusNotFound && req.Message != nil && !answersIt {
		return true, true
	}
	pong, err := Ask(ctx, s.server, state.address(req.WithMessage(NewRequest(Ping, nil))))
	if err != nil || complaint(pong) == "" {
		return false, false
	}
	return true, complaint(pong) == said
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
