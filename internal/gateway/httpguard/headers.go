package httpguard

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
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

// Identify replaces the agent's credentials, and whatever else it claims about
// itself, with what the verifier established.
func Identify(header http.Header, caller *verify.Caller) {
	anonymize(header)
	header["Mandat-Agent"] = []string{caller.Agent.String()}
	header["Mandat-Subject"] = []string{caller.Subject}
	header[api.DecisionHeader] = []string{caller.Decision}
}

// Only in their own spelling may these say how to read the body.
var bodyHeaders = []string{"Content-Type", "Content-Encoding", "Content-Length", "Transfer-Encoding"}

func anonymize(header http.Header) {
	for name := range header {
		plain := plainName(name)
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(plain, prefix) }
		if slices.Contains(identityHeaders, plain) || slices.ContainsFunc(identityPrefixes, hasPrefix) || name != plain && slices.Contains(bodyHeaders, plain) {
			delete(header, name)
		}
	}
}

// plainName returns the header that a name may be taken for: CGI and its heirs
// read mandat_agent and Mandat.Agent as Mandat-Agent.
func plainName(name string) string {
	return http.CanonicalHeaderKey(strings.Map(func(r rune) rune {
		if isOdd(r) {
			return '-'
		}
		return r
	}, name))
}

func isOdd(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
