package issuer

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	authorizePath = "/authorize"
	openIDPath    = "/.well-known/openid-configuration" // where many libraries look first
)

var metadataPaths = []string{api.MetadataPath, openIDPath, api.AuthZENPath}

// metadata serves RFC 8414.
func (s *Server) metadata(c echo.Context) error {
	algorithms, methods := []string{"EdDSA", "Ed25519"}, []string{"private_key_jwt", "none"}
	document := map[string]any{
		"issuer":                                s.URL(),
		"jwks_uri":                              s.URL() + api.KeysPath,
		"grant_types_supported":                 api.GrantTypes,
		"dpop_signing_alg_values_supported":     algorithms,
		"authorization_details_types_supported": []string{token.DetailsType},
		// There is no browser flow, but MCP clients refuse metadata without these.
		"authorization_endpoint":           s.URL() + authorizePath,
		"response_types_supported":         []string{},
		"code_challenge_methods_supported": []string{"S256"},
	}
	for name, path := range map[string]string{"token": api.TokenPath, "revocation": api.RevocationPath, "introspection": api.IntrospectPath} {
		document[name+"_endpoint"] = s.URL() + path
		document[name+"_endpoint_auth_methods_supported"] = methods
		document[name+"_endpoint_auth_signing_alg_values_supported"] = algorithms
	}
	return c.JSON(http.StatusOK, document)
}

func (s *Server) jwks(c echo.Context) error {
	set, err := s.authority.JWKS(c.Request().Context())
	if err != nil {
		return err
	}
	c.Response().Header().Set("Cache-Control", "no-cache")
	return c.JSON(http.StatusOK, set)
}

func noAuthorization(echo.Context) error {
	return api.UnsupportedResponse.Errorf("Mandat has no browser sign-in for agents").
		WithHint("give the agent a credential, or put \"mandat connect\" in front of a host that cannot hold a key")
}
