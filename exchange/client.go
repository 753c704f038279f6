package exchange

import (
	"net/http"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const assertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

// authenticate finds the one key that the proof, the assertion and client_id all
// name. The token endpoint needs the proof; the others take either, since OAuth
// libraries send no proof to them.
func (e *Endpoints) authenticate(r *http.Request, path, bodyHash string) (caller authority.Requester, err error) {
	form := r.PostForm
	asserts := form.Has("client_assertion") || form.Has("client_assertion_type")
	if path == api.TokenPath || !asserts || len(r.Header["Dpop"]) > 0 {
		if caller, err = e.authority.Prove(r, authority.Signed{Path: path, BodyHash: bodyHash}); err != nil {
			return caller, err
		}
	}
	if asserts {
		if form.Get("client_assertion_type") != assertionType {
			return caller, api.InvalidClient.Errorf("client_assertion_type must be %s", assertionType)
		}
		assertion, err := token.CheckAssertion(form.Get("client_assertion"), e.authority.Issuer, e.authority.Now())
		if err != nil {
			return caller, api.InvalidClient.Errorf("client_assertion: %v", err)
		}
		if !caller.DID.IsZero() && caller.DID != assertion.Signer {
			return caller, api.InvalidClient.Errorf("client_assertion and the DPoP proof are signed by different keys")
		}
		caller.DID = assertion.Signer
		caller.Spent = append(caller.Spent, singleUse(assertion, "client_assertion", api.InvalidClient))
	}
	if form.Has("client_id") && form.Get("client_id") != caller.DID.String() {
		return caller, api.InvalidClient.Errorf("client_id is not the DID of the key that signed the request").
			WithHint("leave it out, or send %s", caller.DID)
	}
	return caller, nil
}

func singleUse(s token.Statement, parameter string, code api.Code) authority.SingleUse {
	return authority.SingleUse{ID: s.ID, Until: s.Expires, What: parameter, Code: code}
}
