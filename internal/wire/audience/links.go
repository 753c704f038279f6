package audience

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/urlpath"
)

// Each of these headers is one URL, which a client may follow.
var urlHeaders = []string{"Location", "Content-Location", "Operation-Location", "Azure-Asyncoperation"}

var (
	// linkPart is a target in a Link header (RFC 8288), or a quoted text that may look like one.
	linkPart = lazy.Regexp(`"(?:[^"\\]|\\.)*"|<[^>]*>`)
	origin   = lazy.Regexp(`^(?:[A-Za-z][A-Za-z0-9+.-]*:)?//[^/?#]*`)
)

// Relink has the headers of a response from a, where they name a URL at or below
// it, name the same place below another base.
func (a URL) Relink(resp *http.Response, base string) {
	relink := func(reference string) string {
		if rest, found := a.Cut(resolve(resp.Request.URL, reference)); found {
			return base + rest
		}
		return reference
	}
	for _, name := range urlHeaders {
		for i, value := range resp.Header[name] {
			resp.Header[name][i] = relink(value)
		}
	}
	for i, value := range resp.Header["Link"] {
		resp.Header["Link"][i] = linkPart().ReplaceAllStringFunc(value, func(part string) string {
			if part[0] != '<' {
				return part
			}
			return "<" + relink(part[1:len(part)-1]) + ">"
		})
	}
}

// resolve makes a relative path absolute. A mere query or fragment needs no change.
func resolve(asked *url.URL, reference string) string {
	if reference == "" || strings.ContainsAny(reference[:1], "/?#") {
		return reference
	}
	relative, err := url.Parse(reference)
	if err != nil || relative.IsAbs() {
		return reference
	}
	from := url.URL{Scheme: asked.Scheme, Host: asked.Host, Path: asked.Path, RawPath: asked.RawPath}
	urlpath.KeepEscapes(&from)
	urlpath.KeepEscapes(relative)
	return from.ResolveReference(relative).String()
}

// Cut returns what follows a in a URL, as it is written. The URL may lack its
// scheme, or its scheme and host.
func (a URL) Cut(reference string) (rest string, found bool) {
	if written := origin().FindString(reference); written != "" {
		reference = reference[len(written):]
		if strings.HasPrefix(written, "//") {
			scheme, _, _ := strings.Cut(a.origin, "//")
			written = scheme + written
		}
		if other, err := Parse(written); err != nil || other.origin != a.origin {
			return "", false
		}
	} else if !strings.HasPrefix(reference, "/") {
		return "", false
	}
	rest, found = strings.CutPrefix(reference, a.path)
	return rest, found && (rest == "" || strings.ContainsAny(rest[:1], "/?#"))
}
