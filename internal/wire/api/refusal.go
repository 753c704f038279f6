package api

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mandat/mandat/grant"
)

// Refusal says why a call may not run. It holds no token, and only its hint can
// name an argument's value. Packages verify and sdk each show it to programs as their own Error.
type Refusal struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	// Decision is the id in the record, and Approval the request that people must answer.
	Decision string `json:"decision,omitzero"`
	Approval string `json:"approval,omitzero"`
	// URL is the page at which a person answers that request, or links an account.
	URL string `json:"url,omitzero"`
	// Argument and Keyword are for the record, as in [grant.Error].
	Argument string `json:"-"`
	Keyword  string `json:"-"`
}

// Refuse returns a refusal.
func Refuse(reason, message, hint string) *Refusal {
	return &Refusal{Reason: reason, Message: message, Hint: hint}
}

// GrantRefusal words an error from package grant. It is nil only for nil.
func GrantRefusal(err error) *Refusal {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*grant.Error](err); ok {
		return &Refusal{Reason: e.Field, Message: e.Message, Hint: e.Hint, Argument: e.Argument, Keyword: e.Keyword}
	}
	return Refuse(ReasonUnavailable, "the grant could not be applied", "")
}

// ApprovalURL is the page of a request or a plan. It is no secret: it leads through sign-in.
func ApprovalURL(issuer, id string) string { return issuer + ConsolePath + "/approvals/" + id }

// ApprovalRequired sends a person to a request's page. The hint has the address
// too, since an older verifier passes on no other member.
func ApprovalRequired(issuer, id, message string) *Refusal {
	r := &Refusal{Reason: ReasonApproval, Message: message, Approval: id, URL: ApprovalURL(issuer, id)}
	return r.WithHint("an approver can answer at %s or run \"mandat approvals approve %s\"; then repeat exactly this call", r.URL, id)
}

// UnmetDemand refuses a modified call whose links demand more than the authority knew.
func UnmetDemand() *Refusal {
	return Refuse(ReasonPolicy, "policy modified the call, and its links then lead where the grant wants people asked", "send the path that the links lead to")
}

// WithHint says what to do next.
func (r *Refusal) WithHint(format string, args ...any) *Refusal {
	r.Hint = fmt.Sprintf(format, args...)
	return r
}

func (r *Refusal) Error() string { return r.Message }

// The reasons that the check and the authority give. Package verify explains them.
const (
	ReasonInvalidToken = "invalid_token"
	ReasonInvalidProof = "invalid_proof"
	ReasonExpired      = "expired"
	ReasonRevoked      = "revoked"
	ReasonScope        = "scope"
	ReasonTool         = "tool"
	ReasonTier         = "tier"
	ReasonArgument     = "argument"
	ReasonTooLarge     = "too_large"
	ReasonBudget       = "budget"
	ReasonPolicy       = "policy"
	ReasonApproval     = "approval_required"
	ReasonConfirm      = "confirm"
	ReasonDeferred     = "deferred"
	ReasonConnection   = "connection_required"
	ReasonUnavailable  = "unavailable"
	ReasonSignIn       = "sign_in_required" // only from mandat connect
)

// Challenge returns a WWW-Authenticate header (RFC 9449). A request that brought
// no token gets no error code (RFC 6750, section 3.1).
func Challenge(code string, scope ...string) string {
	challenge := "DPoP "
	if code != "" {
		challenge += `error="` + code + `", `
	}
	if len(scope) > 0 {
		challenge += `scope="` + HeaderSafe(strings.Join(scope, " ")) + `", `
	}
	return challenge + `algs="EdDSA Ed25519"`
}

// ResourceMetadataPath comes before a resource's path, by RFC 9728.
const ResourceMetadataPath = "/.well-known/oauth-protected-resource"

// HintSignIn goes with a bearer that is over.
const HintSignIn = "sign in again"

// BearerChallenge is [Challenge] where bearers are accepted too. Bearer comes first,
// since MCP clients read no further otherwise.
func BearerChallenge(code, metadataURL string) string {
	challenge := "Bearer "
	if code != "" {
		challenge += `error="` + code + `", `
	}
	return challenge + ResourceMetadata(metadataURL) + ", " + Challenge("")
}

// ResourceMetadata is the parameter of a challenge that says where to find out more.
func ResourceMetadata(url string) string { return `resource_metadata="` + url + `"` }

// DecisionHeader has the id of a call's decision, in the reply and in what a gateway forwards.
const DecisionHeader = "Mandat-Decision"
