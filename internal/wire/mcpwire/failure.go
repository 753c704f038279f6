package mcpwire

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

// Error is a fault in an exchange, with the way to answer it.
type Error struct {
	Status int
	Code   int
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Invalid returns an [*Error] with status 400.
func Invalid(code int, format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// ErrNoSession is the answer for a session that is unknown, over, or another's.
var ErrNoSession = &Error{http.StatusNotFound, CodeInvalidRequest, "no such session: send initialize again, and keep to the delegation that sends it"}

// ErrOrigin is the answer for a request that a foreign web page may have made.
var ErrOrigin = &Error{http.StatusForbidden, CodeInvalidRequest, "requests from other hosts and origins are refused"}

// Failure answers m, which may be nil, with err.
func Failure(m *Message, err error) *Reply {
	fault, ok := errors.AsType[*Error](err)
	switch {
	case ok:
	case errors.Is(err, ErrTooLarge):
		fault = &Error{http.StatusRequestEntityTooLarge, CodeInvalidRequest, err.Error()}
	default:
		fault = &Error{http.StatusBadGateway, CodeInternal, err.Error()}
	}
	var id jsontext.Value
	if m.IsRequest() {
		id = m.ID
	}
	reply := &Reply{Status: fault.Status, Message: NewError(id, fault.Code, fault.Text, nil)}
	if fault.Status == http.StatusMethodNotAllowed {
		reply.SetHeader("Allow", http.MethodPost)
	}
	return reply
}
