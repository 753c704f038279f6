package issuer

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const openIDPath = "/.well-known/openid-configuration" // where many libraries look first

var metadataPaths = []string{api.MetadataPath, openIDPath, api.AuthZENPath}

// metadata serves RFC 8414.
func (s *Server) metadata(c echo.Context) error {
	algorithms, methods := []string{"EdDSA", "Ed25519"}, []string{"private_key_jwt", "none"}
	document := map[string]any{
		"issuer":                                s.URL(),
		"jwks_uri":                              s.URL() + api.KeysPath,
		"grant_types_supported":                 s.oauth.GrantTypes(),
		"dpop_signing_alg_values_supported":     algorithms,
		"authorization_details_types_supported": []string{token.DetailsType},
		// MCP clients refuse metadata without these, also where nobody can sign in.
		"authorization_endpoint":           s.URL() + api.AuthorizePath,
		"response_types_supported":         []string{},
		"code_challenge_methods_supported": []string{"S256"},
	}
	for name, path := range map[string]string{"token": api.TokenPath, "revocation": api.RevocationPath, "introspection": api.IntrospectPath} {
		document[name+"_endpoint"] = s.URL() + path
		document[name+"_endpoint_auth_methods_supported"] = methods
		document[name+"_endpoint_auth_signing_alg_values_supported"] = algorithms
	}
	if len(s.providers.SignInProviders()) > 0 {
		document["authorization_details_types_supported"] = []string{token.DetailsType, api.OperatorDetailsType}
	}
	if s.apps != nil {
		maps.Copy(document, map[string]any{
			"response_types_supported":                       []string{"code"},
			"response_modes_supported":                       []string{"query"},
			"authorization_response_iss_parameter_supported": true,
			"registration_endpoint":                          s.URL() + api.RegisterPath,
			"client_id_metadata_document_supported":          len(s.apps.MetadataHosts) > 0,
			"token_endpoint_auth_methods_supported":          slices.Concat(methods, apps.SecretMethods),
		})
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

// authorize answers with a page. Without sign-in, what is no browser gets JSON.
func (s *Server) authorize(c echo.Context) error {
	if s.apps == nil && len(s.providers.SignInProviders()) == 0 && !strings.Contains(c.Request().Header.Get("Accept"), "text/html") {
		return exchange.ErrNoSignIn()
	}
	s.console.ServeHTTP(c.Response(), c.Request())
	return nil
}
