package api

import (
	"fmt"
	"time"

	"github.com/mandat/mandat/internal/text/lazy"
)

// A verifier's routes for the accounts that people have linked.
var (
	HandOut      = Route[HandOutRequest, HandOutReply]{"/v1/connections/token"}
	LiveAccounts = Route[Accounts, Accounts]{"/v1/connections/live"}
)

const (
	// ConnectionsPath is the page on which people link their accounts.
	ConnectionsPath = ConsolePath + "/connections"
	// AccountID is the kind of id that one linking of an account has.
	AccountID IDKind = "acc_"
	// AccountTrust is how long a verifier may go on without hearing that a link still stands.
	AccountTrust = 10 * time.Second
	// MaxAccounts bounds the ids in [Accounts].
	MaxAccounts = 500
)

// HandOutRequest asks for the upstream access token of a caller's subject.
type HandOutRequest struct {
	Connection string `json:"connection"`
	// Token and Proof are the caller's. A bearer has no proof.
	Token string `json:"token"`
	Proof string `json:"proof,omitzero"`
	// Refused is the base64url SHA-256 of an access token to which the upstream said 401.
	Refused string `json:"refused,omitzero"`
}

// HandOutReply has a refusal for the caller, or else all the rest.
type HandOutReply struct {
	Refusal     *Refusal `json:"refusal,omitzero"`
	AccessToken string   `json:"access_token,omitzero"`
	Account     string   `json:"account,omitzero"`
	// Millis is how long the token may be used for the subject's calls without asking again.
	Millis int64 `json:"keep_ms,omitzero"`
	// Renewable says that the authority can replace a token that the upstream refuses.
	Renewable bool `json:"renewable,omitzero"`
}

// Accounts are ids of the linked accounts of one connection. The reply has those that still stand.
type Accounts struct {
	Connection string   `json:"connection"`
	IDs        []string `json:"accounts"`
}

// ConnectionRequired sends a person to an authority's page. Its URL is the same for everyone.
func ConnectionRequired(issuer, message string) *Refusal {
	url := issuer + ConnectionsPath
	return &Refusal{Reason: ReasonConnection, Message: message, Hint: "the user can link an account at " + url + " and then have the call repeated", URL: url}
}

var connectionName = lazy.Regexp(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// CheckConnectionName accepts a name that can stand in a URL's path.
func CheckConnectionName(name string) error {
	if !connectionName().MatchString(name) {
		return fmt.Errorf("a connection's name has up to 64 of a-z, 0-9, - and _, such as github, and %.64q does not", name)
	}
	return nil
}
