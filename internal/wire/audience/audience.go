// Package audience relates a verifier's public URL to the URLs of requests.
package audience

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/urlpath"
)

const maxBytes = 512

// URL is a public base URL in normal form, without a trailing slash.
type URL struct{ origin, path string }

// Parse accepts an absolute http or https URL with no query or fragment.
func Parse(text string) (URL, error) {
	u, err := url.Parse(text)
	switch {
	case len(text) > maxBytes:
		return URL{}, errors.New("the URL is longer than 512 bytes")
	case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return URL{}, errors.New("the URL must start with http:// or https:// and name a host")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return URL{}, errors.New("the URL must have no user, query or fragment")
	}
	normal, err := dpop.Normalize(text)
	if err != nil {
		return URL{}, err
	}
	normal = strings.TrimRight(normal, "/")
	start := strings.Index(normal, "://") + len("://")
	if slash := strings.IndexByte(normal[start:], '/'); slash >= 0 {
		return URL{normal[:start+slash], normal[start+slash:]}, nil
	}
	return URL{origin: normal}, nil
}

func (a URL) String() string { return a.origin + a.path }

// Path returns the path, which is empty or starts with a slash.
func (a URL) Path() string { return a.path }

// Covers reports whether a normalised URL is at or below the audience.
func (a URL) Covers(normal string) bool {
	path, sameOrigin := strings.CutPrefix(normal, a.origin)
	return sameOrigin && below(path, a.path)
}

// Escapes reports whether dot segments lead a URL from [URL.Public] out of the
// audience, to where a proof for a neighbour on the same host would fit it.
func (a URL) Escapes(public string) bool {
	if a.path == "" || !strings.ContainsAny(strings.TrimPrefix(public, a.origin), ".%") {
		return false
	}
	normal, err := dpop.Normalize(public)
	return err != nil || !a.Covers(normal)
}

// Public returns the URL that the client called, from the audience and the
// request's path alone: headers are the sender's to forge. A proxy in front
// may have stripped the audience's path, or its leading part.
func (a URL) Public(r *http.Request) string {
	// RequestURI is unchanged by routers that strip prefixes.
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if !strings.HasPrefix(path, "/") {
		path = urlpath.Written(r.URL)
	}
	// To net/http a "#" is part of the path, so a proof must cover what follows it.
	path = strings.ReplaceAll(path, "#", "%23")
	switch {
	case below(path, a.path):
		return a.origin + path
	case strings.HasSuffix(a.path, path):
		return a.origin + a.path
	}
	return a.origin + a.path + path
}

func below(path, base string) bool {
	rest, ok := strings.CutPrefix(path, base)
	return ok && (rest == "" || rest[0] == '/')
}
