package exchange

import (
	"net/http"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// These two do not use fosite, whose revocation answers 200 when it has failed,
// and whose introspection reads a failure as "inactive".

// Revoke serves RFC 7009. It answers 200 only once the stop is final.
func (e *Endpoints) Revoke(w http.ResponseWriter, r *http.Request) error {
	by, text, err := e.aboutToken(r, api.RevocationPath)
	if err == nil {
		err = e.authority.End(r.Context(), by, text)
	}
	if err != nil {
		return err
	}
	api.Write(w, http.StatusOK, api.None{})
	return nil
}

// Introspect serves RFC 7662 to the verifiers that a token is for. It says
// nothing of a proof or a call, and takes no part in the stop's wait.
func (e *Endpoints) Introspect(w http.ResponseWriter, r *http.Request) error {
	by, text, err := e.aboutToken(r, api.IntrospectPath)
	if err != nil {
		return err
	}
	var reply struct {
		Active    bool   `json:"active"`
		TokenType string `json:"token_type,omitzero"`
		*token.Claims
	}
	if reply.Active, err = e.authority.Active(r.Context(), by, text); err != nil {
		return err
	}
	if reply.Active {
		claims, err := token.PeekInsecure(text) // Active has checked it
		if err != nil {
			return err
		}
		reply.TokenType, reply.Claims = "DPoP", &claims
	}
	api.Write(w, http.StatusOK, reply)
	return nil
}

func (e *Endpoints) aboutToken(r *http.Request, path string) (by authority.Requester, text string, err error) {
	bodyHash, err := readForm(r)
	if err != nil {
		return by, "", err
	}
	if by, err = e.authenticate(r, path, bodyHash); err != nil {
		return by, "", err
	}
	if !r.PostForm.Has("token") {
		return by, "", api.InvalidRequest.Errorf("token is missing")
	}
	return by, r.PostForm.Get("token"), nil
}
