// Package urlpath handles a URL's path as it was written.
//
// If a path holds a character that should have been escaped, such as "|",
// net/url writes all of it anew from the decoded path, and so turns %2F into a slash.
package urlpath

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/mandat/mandat/internal/text/lazy"
)

// Written returns the path that u was parsed from, unless it was changed since.
func Written(u *url.URL) string {
	if decoded, err := url.PathUnescape(u.RawPath); u.RawPath != "" && err == nil && decoded == u.Path {
		return u.RawPath
	}
	return u.EscapedPath()
}

// Set has a request for u send exactly this path.
func Set(u *url.URL, written string) {
	u.Path, u.RawPath = Unescape(written), written
	if u.EscapedPath() == written {
		return
	}
	if u.Opaque = written; strings.HasPrefix(written, "//") { // it would be taken for a host
		u.Opaque = "//" + u.Host + written
	}
}

var mustEscape = lazy.Regexp(`[^-A-Za-z0-9._~!$&'()*+,;=:@/%\[\]]`)

// KeepEscapes escapes only those characters of u's path that need it.
func KeepEscapes(u *url.URL) {
	if u.RawPath != "" {
		u.RawPath = mustEscape().ReplaceAllStringFunc(Written(u), url.PathEscape)
	}
}

var escapes = lazy.Regexp(`(%[0-9A-Fa-f]{2})+`)

// Unescape decodes as lenient servers do, which pass over a stray %.
func Unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return escapes().ReplaceAllStringFunc(text, Unescape)
}

// oldSpellings are overlong UTF-8 and IIS's %u.
var oldSpellings = strings.NewReplacer("\xc0\xae", ".", "\xc0\xaf", "/", "\xc1\x9c", "/", "%u002e", ".", "%u002E", ".")

// DotSegment returns ".." or "." if some server may find that segment in a path:
// encoded up to three times, beside a backslash, padded, or before a semicolon.
func DotSegment(written string) (found string) {
	if strings.Contains(written, "%") || !utf8.ValidString(written) {
		written = oldSpellings.Replace(Unescape(Unescape(Unescape(written))))
	}
	for segment := range strings.FieldsFuncSeq(written, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.Trim(segment, " \t\r\n"); segment == "." || segment == ".." {
			found = max(found, segment)
		}
	}
	return found
}
