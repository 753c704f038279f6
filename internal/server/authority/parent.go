package authority

import (
	"errors"

	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// MayDelegate refuses a caller who does not hold a token, or whose chain is known
// to be stopped. It reads nothing from SQL, so nil promises nothing.
func (a *Authority) MayDelegate(by Requester, parent *token.Token) error {
	if by.DID != parent.Holder {
		return api.InvalidRequest.Errorf("subject_token is bound to another key than the DPoP proof's").
			WithHint("only a token's holder can exchange it")
	}
	if err := a.cache.check(parent.Marks); errors.Is(err, stop.ErrRevoked) {
		return errRevoked(api.InvalidRequest)
	}
	return nil
}
