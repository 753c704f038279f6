package check

import (
	"errors"

	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Stopped returns a refusal unless the token may act now.
func (at Verifier) Stopped(t *token.Token) *api.Refusal {
	err := at.Stops(t.Marks)
	// A revoked agent is not told to refresh its token.
	if !errors.Is(err, stop.ErrRevoked) && !at.Now().Before(t.Expires) {
		err = stop.ErrEnded
	}
	return Stopped(err)
}

// Stopped words an error from package stop. It is nil only for nil.
func Stopped(err error) *api.Refusal {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, stop.ErrRevoked):
		return api.Refuse(api.ReasonRevoked, err.Error(), "stop working: this chain will not be allowed again")
	case errors.Is(err, stop.ErrKeyRevoked):
		return api.Refuse(api.ReasonExpired, err.Error(), "refresh the token")
	case errors.Is(err, stop.ErrEnded):
		return api.Refuse(api.ReasonExpired, "the token or its delegation has expired", "refresh the token, or ask the parent to delegate again")
	case errors.Is(err, stop.ErrMoved):
		return api.Refuse(api.ReasonUnavailable, err.Error(), "an operator must restart it at its new URL")
	}
	return api.Refuse(api.ReasonUnavailable, "the verifier has no current lease, so it cannot tell what is revoked", HintRetry)
}

// HintRetry goes with a refusal that is no verdict on the call.
const HintRetry = "try again shortly"

// Over reports whether a token will never act again. [Judge] refuses it without a
// look at its grant, which is therefore not worth fetching.
func (at Verifier) Over(t *token.Token) bool {
	stopped := at.Stopped(t)
	return stopped != nil && stopped.Reason != api.ReasonUnavailable
}
