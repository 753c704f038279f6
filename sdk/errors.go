package sdk

import (
	"errors"

	"github.com/mandat/mandat/internal/wire/holder"
	"github.com/mandat/mandat/verify"
)

// ErrClosed is returned by an agent after its Close.
var ErrClosed = errors.New("the agent is closed")

// Error is a refusal by the authority, or by the SDK to send a token. Any other
// error means that no answer was had. A tool's refusal is an HTTP response.
type Error struct {
	// Code is OAuth's, such as "invalid_scope".
	Code string
	// Reason is [verify.ReasonRevoked] or [verify.ReasonExpired] if the delegation
	// is over, or says why a call was refused. It may be empty.
	Reason  verify.Reason
	Message string
	Hint    string
	// Approval is the id for [Agent.AwaitApproval], if people have been asked.
	Approval string
	// URL is the page at which they answer. It is no secret: it leads through sign-in.
	URL string
}

func (e *Error) Error() string { return e.Message }

// public turns the authority's refusals into an Error.
func public(err error) error {
	if e, ok := holder.Refusal(err); ok {
		return &Error{Code: e.Code, Reason: verify.Reason(e.Reason), Message: e.Message, Hint: e.Hint}
	}
	return err
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

func isOver(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Reason == verify.ReasonRevoked || e.Reason == verify.ReasonExpired)
}

// isLost reports whether the authority does not know a refresh token, as after
// a failover of its database.
func isLost(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == "invalid_grant" && e.Reason == ""
}
