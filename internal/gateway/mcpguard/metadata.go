package mcpguard

import (
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/verify"
)

const wellKnown = "/.well-known/oauth-protected-resource"

func (g *Guard) origin() string { return strings.TrimSuffix(g.public.String(), g.public.Path()) }

// MetadataPath returns the path that RFC 9728 derives from the audience.
func (g *Guard) MetadataPath() string { return wellKnown + g.public.Path() }

func (g *Guard) isEndpoint(path string) bool {
	path = strings.TrimSuffix(path, "/")
	return path == g.public.Path() || path == g.public.Path()+"/mcp"
}

// resourceOf returns the URL that a metadata's path is derived from, which is the
// only one that a client may accept. Clients also look at the root.
func (g *Guard) resourceOf(path string) (resource string, isMetadata bool) {
	switch rest, ok := strings.CutPrefix(path, wellKnown); {
	case ok && (rest == "" || rest == "/"):
		return g.config.Verifier.Audience(), true
	case ok && g.isEndpoint(rest):
		return g.origin() + rest, true
	}
	return "", false
}

// metadataURL returns where the metadata names the URL that r was sent to.
func (g *Guard) metadataURL(r *http.Request) string {
	if path := strings.TrimPrefix(g.public.Public(r), g.origin()); path != "/" && g.isEndpoint(path) && !g.config.OneMetadataPath {
		return g.origin() + wellKnown + path
	}
	return g.origin() + g.MetadataPath()
}

// ServeMetadata answers with RFC 9728's document for a URL at or below v's audience.
func ServeMetadata(w http.ResponseWriter, r *http.Request, v *verify.Verifier, resource string) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	api.Write(w, http.StatusOK, map[string]any{
		"resource":                              resource,
		"resource_name":                         v.Name(),
		"authorization_servers":                 []string{v.Issuer()},
		"bearer_methods_supported":              []string{"header"},
		"authorization_details_types_supported": []string{"mandat"},
		"dpop_signing_alg_values_supported":     []string{"EdDSA", "Ed25519"},
		"dpop_bound_access_tokens_required":     true,
	})
}

// challenger names the metadata in the challenge of a 401.
type challenger struct {
	http.ResponseWriter
	metadata string
}

func (c challenger) WriteHeader(status int) {
	if challenge := c.Header().Get("WWW-Authenticate"); challenge != "" {
		c.Header().Set("WWW-Authenticate", challenge+`, resource_metadata="`+c.metadata+`"`)
	}
	c.ResponseWriter.WriteHeader(status)
}
