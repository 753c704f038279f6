package relay

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/verify"
)

var (
	errUnknown = &verify.Error{
		Reason: verify.ReasonInvalidToken, Message: "this is no onward URL, or one that ended long ago",
		Hint: "add /VERIFIER/PATH to the " + Header + " of the call that you serve",
	}
	errTooMany = &verify.Error{
		Reason: verify.ReasonUnavailable, Message: "it keeps as many as it may for this lead",
		Hint: "lower the grant's onward_ttl",
	}
	errClimbs = &verify.Error{
		Reason: verify.ReasonArgument, Message: "the path has a dot segment, which could lead out of the verifier's URL",
		Hint: "resolve it before you send the request",
	}
)

// refuse answers in a verifier's form, but never with 401: the server has no token to renew.
func refuse(w http.ResponseWriter, refusal *verify.Error) {
	status := refusal.Status()
	if status == http.StatusUnauthorized {
		status = http.StatusForbidden
	}
	api.Write(w, status, refusal)
}

func noHop(cause error) *verify.Error {
	worded, ok := errors.AsType[*verify.Error](cause)
	if !ok {
		worded = &verify.Error{Reason: verify.ReasonExpired, Message: "the call ended first"}
	}
	return &verify.Error{Reason: worded.Reason, Message: "the gateway got no hop for this call: " + worded.Message, Hint: worded.Hint}
}

// ended says why a hop has ended, and is nil while it lives.
func (h *hop) ended() *verify.Error {
	end, _ := errors.AsType[*verify.Error](h.Err())
	if end != nil && end.Reason == verify.ReasonUnavailable {
		end.Reason = verify.ReasonExpired // a new lease will not bring it back
	}
	return end
}

func unknownVerifier(name string) *verify.Error {
	return &verify.Error{
		Reason: verify.ReasonTool, Message: fmt.Sprintf("this hop holds no tool of a verifier named %.64q", hide(name)),
		Hint: "add /VERIFIER/PATH to the onward URL, for a verifier whose tool the grant lists under onward",
	}
}

func unreadBody(cause error) *verify.Error {
	if errors.Is(cause, intake.ErrTooLarge) {
		return &verify.Error{Reason: verify.ReasonTooLarge, Message: fmt.Sprintf("the body is over %d bytes", maxBody), Hint: "send less at once"}
	}
	return &verify.Error{Reason: verify.ReasonUnavailable, Message: cause.Error(), Hint: "try again shortly"}
}
