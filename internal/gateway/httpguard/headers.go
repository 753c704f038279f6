package httpguard

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/mandat/mandat/verify"
)

// An upstream may trust these to say who is calling, so an agent cannot set them.
var (
	identityHeaders = []string{
		"Authorization", "Dpop", "Cookie", "Proxy", "Proxy-Authorization", "Forwarded",
		"X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "X-User", "X-Authenticated-User",
	}
	identityPrefixes = []string{"Mandat-", "X-Mandat-", "X-Forwarded-", "Remote-", "X-Remote-", "X-Auth-Request-", "X-Webauth-"}
)

// Secret is the upstream's own credential. The zero Secret is none.
type Secret struct {
	header string
	value  func() string // so that no printing reveals it
}

// NewSecret returns a secret to send in the named header. In Authorization, a
// value that names no scheme is sent as a bearer token.
func NewSecret(header, value string) (Secret, error) {
	switch {
	case header == "" || strings.ContainsFunc(header, func(r rune) bool { return r != '_' && isOdd(r) }):
		return Secret{}, errors.New("the upstream secret's header must be a name such as X-Api-Key")
	case value == "" || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return Secret{}, errors.New("the upstream secret must be one line of ASCII text")
	}
	if strings.EqualFold(header, "Authorization") && !strings.Contains(value, " ") {
		value = "Bearer " + value
	}
	return Secret{header, func() string { return value }}, nil
}

// Apply puts the secret in a request's header.
func (s Secret) Apply(header http.Header) {
	if s.value != nil {
		s.remove(header)
		header.Set(s.header, s.value())
	}
}

// remove takes out what a sender has put in the secret's place.
func (s Secret) remove(header http.Header) {
	header.Del(strings.ReplaceAll(s.header, "_", "-")) // one name to a CGI server
}

// Identify replaces the agent's credentials, and whatever else it claims about
// itself, with what the verifier established.
func Identify(header http.Header, caller *verify.Caller) {
	anonymize(header)
	header["Mandat-Agent"] = []string{caller.Agent.String()}
	header["Mandat-Subject"] = []string{caller.Subject}
	header["Mandat-Decision"] = []string{caller.Decision}
}

func anonymize(header http.Header) {
	for name := range header {
		canonical := http.CanonicalHeaderKey(name)
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(canonical, prefix) }
		// CGI and its heirs read Mandat_Agent and Mandat.Agent as Mandat-Agent.
		if strings.ContainsFunc(name, isOdd) || slices.Contains(identityHeaders, canonical) || slices.ContainsFunc(identityPrefixes, hasPrefix) {
			delete(header, name)
		}
	}
}

func isOdd(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
