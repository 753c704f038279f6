package verify

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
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
	// ReasonApproval says that people have been asked: see [Error.Approval] and [Error.URL].
	ReasonApproval Reason = "approval_required"
	// ReasonDeferred says that the call may be allowed later.
	ReasonDeferred Reason = "deferred"
	// ReasonConnection says that the user must first link an account: see [Error.URL].
	ReasonConnection Reason = "connection_required"
	// ReasonUnavailable says that the verifier could not be sure.
	ReasonUnavailable Reason = "unavailable"
)

// Error is a refusal. It holds no token, and is meant for the caller. Only its
// Hint can name an argument's value, so keep that out of logs.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	// Decision is set if the caller was identified.
	Decision string `json:"decision,omitzero"`
	// Approval is the request that must be approved before the call is repeated.
	Approval string `json:"approval,omitzero"`
	// URL is the page at which a person answers that request, or links an account.
	// It is no secret: it leads through sign-in.
	URL string `json:"url,omitzero"`

	admitted  bool   // the call had begun
	anonymous bool   // the request had no token
	scope     string // that the call needs
	signInAt  string // the metadata's URL, if the sender is a bearer or could become one

	argument, keyword string // for the record, if a describing function hands the error back
}

func (e *Error) Error() string { return e.Message }

// Status returns the refusal's HTTP status.
func (e *Error) Status() int {
	if e.admitted && (e.Reason == ReasonExpired || (e.Reason == ReasonRevoked && e.signInAt != "")) {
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
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Reason: ReasonUnavailable, Message: "the call could not be checked", Hint: check.HintRetry}
	}
	header := w.Header()
	switch {
	case e.anonymous && e.signInAt != "":
		header.Set("WWW-Authenticate", api.BearerChallenge("", e.signInAt))
	case e.Status() == http.StatusUnauthorized && e.signInAt != "":
		header.Set("WWW-Authenticate", api.BearerChallenge("invalid_token", e.signInAt))
	case e.anonymous:
		header.Set("WWW-Authenticate", api.Challenge(""))
	case e.Reason == ReasonInvalidProof:
		header.Set("WWW-Authenticate", api.Challenge("invalid_dpop_proof"))
	case e.Status() == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", api.Challenge("invalid_token"))
	case e.Reason == ReasonScope && e.signInAt == "": // a bearer's host would open a sign-in that gains nothing
		header.Set("WWW-Authenticate", api.Challenge("insufficient_scope", strings.Fields(e.scope)...))
	case e.Reason == ReasonUnavailable && !e.admitted:
		header.Set("Retry-After", "1")
	}
	if e.Decision != "" {
		header.Set(api.DecisionHeader, e.Decision)
	}
	api.Write(w, e.Status(), e)
}

// public shows a refusal to the tool server's code.
func public(r *api.Refusal) *Error {
	return &Error{
		Reason: Reason(r.Reason), Message: r.Message, Hint: r.Hint, Decision: r.Decision, Approval: r.Approval, URL: r.URL,
		argument: r.Argument, keyword: r.Keyword,
	}
}

// undescribed takes in the error of a function that describes a call.
func undescribed(err error) *api.Refusal {
	if err == nil {
		return nil
	}
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Message: err.Error()}
	}
	return &api.Refusal{
		Reason: string(cmp.Or(e.Reason, ReasonArgument)), Message: e.Message, Hint: e.Hint, Approval: e.Approval, URL: e.URL,
		Argument: e.argument, Keyword: e.keyword,
	}
}
