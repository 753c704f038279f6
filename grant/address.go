package grant

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"
	"unicode"
)

// A webURL is the part of a URL that url_under compares.
type webURL struct {
	scheme, host, port string // in a grant, host may start with "*."
	segments           []string
}

func (base webURL) covers(u webURL) bool {
	parent, wild := strings.CutPrefix(base.host, "*")
	return (base.host == u.host || wild && strings.HasSuffix(u.host, parent)) &&
		base.scheme == u.scheme && base.port == u.port && hasPrefix(u.segments, base.segments)
}

func readBaseURL(n node) (webURL, *Error) {
	if err := n.expect(stringKind); err != nil {
		return webURL{}, err
	}
	base, err := parseURL(n.text)
	switch {
	case err != nil:
	case strings.ContainsAny(n.text, "?#"):
		err = problem("has a query or a fragment")
	case strings.Contains(strings.Join(base.segments, ""), "*"):
		err = problem("has a * in its path, which is not a pattern")
	default:
		return base, nil
	}
	return webURL{}, problem("the URL %s", err.Message).hint("write it like https://api.example/v1 or https://*.example.com")
}

func (v value) url() (webURL, *Error) {
	text, err := v.text()
	if err != nil {
		return webURL{}, err
	}
	u, err := parseURL(text)
	if err == nil && strings.HasPrefix(u.host, "*") {
		err = problem("has a * in its host")
	}
	return u, err
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "ws": "80", "wss": "443"}

// parseURL accepts only URLs on which RFC 3986 and WHATWG parsers agree.
func parseURL(text string) (webURL, *Error) {
	if len(text) > maxPathBytes {
		return webURL{}, problem("is longer than %d bytes", maxPathBytes)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r == ' ' || !unicode.IsPrint(r) }) {
		return webURL{}, problem("has a space, a backslash or a control character")
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Scheme == "" || parsed.Host == "":
		return webURL{}, problem("is not an absolute URL")
	case parsed.User != nil:
		return webURL{}, problem("has user info")
	}
	u := webURL{scheme: parsed.Scheme, host: lowerASCII(parsed.Hostname()), port: cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])}
	if name, wild := strings.CutPrefix(u.host, "*."); !isDomain(name) {
		address, err := netip.ParseAddr(name)
		if err != nil || wild || address.Zone() != "" || address.Is6() != strings.HasPrefix(parsed.Host, "[") {
			return webURL{}, problem("has a host that is neither an ASCII domain name nor a plain IP address")
		}
		u.host = address.String()
	}
	if strings.Contains(parsed.Path, `\`) || strings.Contains(lowerASCII(parsed.RawPath), "%2f") {
		return webURL{}, problem("has an escaped slash in its path")
	}
	u.segments = strings.Split(strings.TrimSuffix(parsed.Path, "/"), "/")
	for _, segment := range u.segments {
		if mayClimb(segment) {
			return webURL{}, problem("has a dot segment in its path")
		}
	}
	return u, nil
}

// isDomain refuses a last label that is a number, since resolvers read
// 0x7f.1 and 2130706433 as addresses.
func isDomain(lower string) bool {
	last := ""
	for last = range strings.SplitSeq(lower, ".") {
		if last == "" || !only(last, alphanumeric+"-_") {
			return false
		}
	}
	return !only(last, digits) && !strings.HasPrefix(last, "0x")
}

func readDomain(n node) (string, *Error) {
	domain, err := readString(n)
	if domain = lowerASCII(domain); err == nil && !isDomain(domain) {
		err = problem("%s is not a domain", quote(n.text)).hint("write it like example.com, in ASCII, and list each subdomain")
	}
	return domain, err
}

// mailDomain accepts only a bare address. Display names, comments, quotes,
// encoded words and the % and ! routes all let mail go somewhere else.
func (v value) mailDomain() (string, *Error) {
	text, err := v.text()
	if err != nil {
		return "", err
	}
	local, domain, _ := strings.Cut(lowerASCII(text), "@")
	if len(text) > maxAddressBytes || local == "" || local[0] == '-' || strings.Contains("."+local+".", "..") ||
		!only(local, alphanumeric+".+-_'=#&") || !isDomain(domain) {
		return "", problem("is not one plain mail address").hint("send name@domain alone, with no display name")
	}
	return domain, nil
}
