package mcpguard

import (
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

const wellKnown = "/.well-known/oauth-protected-resource"

func (g *Guard) origin() string { return strings.TrimSuffix(g.public.String(), g.public.Path()) }

// MetadataPath returns the path that RFC 9728 derives from the audience.
func (g *Guard) MetadataPath() string { return wellKnown + g.public.Path() }

// isMetadata accepts each place where clients look: by the audience, by the
// endpoint's URL, and at the root.
func (g *Guard) isMetadata(path string) bool {
	rest, ok := strings.CutPrefix(path, wellKnown)
	rest = strings.TrimSuffix(rest, "/")
	return ok && (rest == "" || rest == g.public.Path() || rest == g.public.Path()+"/mcp")
}

// serveMetadata answers with RFC 9728's document.
func (g *Guard) serveMetadata(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	api.Write(w, http.StatusOK, map[string]any{
		"resource":                              g.config.Verifier.Audience(),
		"resource_name":                         g.config.Verifier.Name(),
		"authorization_servers":                 []string{g.config.Verifier.Issuer()},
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
