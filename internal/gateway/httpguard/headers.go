package httpguard

import (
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
