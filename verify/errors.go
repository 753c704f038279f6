package verify

import (
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/stop"
)

// Reason says why a call was refused. Reasons are stable, and more may come.
type Reason string

// The reasons for a refusal.
const (
	ReasonInvalidToken Reason = "invalid_token"
	ReasonInvalidProof Reason = "invalid_proof"
	ReasonExpired      Reason = "expired"
	ReasonRevoked      Reason = "revoked"
	ReasonScope        Reason = "scope"
	ReasonTool         Reason = "tool"
	ReasonArgument     Reason = "argument"
	ReasonTier         Reason = "tier"
	ReasonTooLarge     Reason = "too_large"
	ReasonBudget       Reason = "budget"
	// ReasonPolicy is a no from a rule or from a person.
	ReasonPolicy Reason = "policy"
	// ReasonApproval says that people have been asked: see [Error.Approval].
	ReasonApproval Reason = "approval_required"
	// ReasonDeferred says that the call may be allowed later.
	ReasonDeferred Reason = "deferred"
	// ReasonUnavailable says that the verifier could not be sure.
	ReasonUnavailable Reason = "unavailable"
)

const (
	hintProof = "sign a new proof for each request, with the key that the token is bound to"
	hintRetry = "try again shortly"
)

// Error is a refusal. Its text holds no token and no argument's value, and is
// meant for the caller.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	// Decision is set if the caller was identified.
	Decision string `json:"decision,omitzero"`
	// Approval is the request that must be approved before the call is repeated.
	Approval string `json:"approval,omitzero"`

	admitted bool // the call had begun
}

func (e *Error) Error() string { return e.Message }

// Status returns the refusal's HTTP status.
func (e *Error) Status() int {
	if e.admitted && e.Reason == ReasonExpired {
		return http.StatusForbidden // on a 401 a client would renew its token, and make the call again
	}
	switch e.Reason {
	case ReasonInvalidToken, ReasonInvalidProof, ReasonExpired, ReasonRevoked:
		return http.StatusUnauthorized
	case ReasonUnavailable:
		return http.StatusServiceUnavailable
	case ReasonTooLarge:
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusForbidden
	}
}

// WriteError answers a request with the refusal from [Verifier.Check]. Any
// other error is answered as unavailable, without its text.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = refuse(ReasonUnavailable, "the call could not be checked", hintRetry)
	}
	header := w.Header()
	switch {
	case refusal.Reason == ReasonInvalidProof:
		header.Set("WWW-Authenticate", `DPoP error="invalid_dpop_proof", algs="EdDSA Ed25519"`)
	case refusal.Status() == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `DPoP error="invalid_token", algs="EdDSA Ed25519"`)
	case refusal.Reason == ReasonUnavailable && !refusal.admitted:
		header.Set("Retry-After", "1")
	}
	if refusal.Decision != "" {
		header.Set("Mandat-Decision", refusal.Decision)
	}
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(refusal.Status())
	_ = json.MarshalWrite(w, refusal, jsontext.AllowInvalidUTF8(true)) // the caller may have hung up
}

func refuse(reason Reason, message, hint string) *Error {
	return &Error{Reason: reason, Message: message, Hint: hint}
}

// asRefusal copies a refusal, or makes one from any other error.
func asRefusal(err error, otherwise Reason) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return new(*refusal)
	}
	return refuse(otherwise, err.Error(), "")
}

func errExpired() *Error {
	return refuse(ReasonExpired, "the token or its delegation has expired", "refresh the token, or ask the parent to delegate again")
}

func isStop(err error) bool {
	return errors.Is(err, stop.ErrRevoked) || errors.Is(err, stop.ErrEnded) || errors.Is(err, stop.ErrStale)
}

func stopRefusal(err error) *Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, stop.ErrRevoked):
		return refuse(ReasonRevoked, err.Error(), "stop working: this chain will not be allowed again")
	case errors.Is(err, stop.ErrEnded):
		return errExpired()
	}
	return refuse(ReasonUnavailable, "the verifier has no current lease, so it cannot tell what is revoked", hintRetry)
}
