package httpguard

import (
	"errors"
	"net/http"
	"strings"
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
