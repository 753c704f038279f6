package dpop

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Normalize returns an http or https URL as proofs compare it: without query
// and fragment, and in RFC 3986's normal form (sections 6.2.2 and 6.2.3).
// Its errors do not quote the URL, which may hold a secret.
func Normalize(rawURL string) (string, error) {
	u, err := url.Parse(withoutQuery(rawURL))
	if err != nil {
		return "", errors.New("the URL is malformed")
	}
	defaultPort, isHTTP := defaultPorts[u.Scheme]
	switch {
	case !isHTTP:
		return "", errors.New("the URL does not start with http:// or https://")
	case u.Hostname() == "":
		return "", errors.New("the URL has no host")
	case u.User != nil:
		return "", errors.New("the URL has a user name or password")
	}
	host := strings.Map(lowerASCII, u.Host)
	if port := u.Port(); port == "" || port == defaultPort {
		host = strings.TrimSuffix(host, ":"+port)
	}
	// EscapedPath alone would turn %2F into a slash when the path also has a
	// character that should have been escaped.
	path := u.RawPath
	if path == "" {
		path = u.EscapedPath()
	}
	origin := url.URL{Scheme: u.Scheme, Host: host}
	return origin.String() + removeDotSegments(normalizeEscapes(path)), nil
}

func sameURL(claimed, want string) error {
	if claimed == withoutQuery(want) {
		return nil
	}
	want, err := Normalize(want)
	if err != nil {
		return fmt.Errorf("the request cannot be compared with its htu: %w", err)
	}
	claimed, err = Normalize(claimed)
	if err != nil {
		return fmt.Errorf("its htu is invalid: %w", err)
	}
	if claimed != want {
		return fmt.Errorf("its htu is %.200q, and the request's public URL is %.200q", claimed, want)
	}
	return nil
}

func withoutQuery(rawURL string) string {
	rawURL, _, _ = strings.Cut(rawURL, "#")
	rawURL, _, _ = strings.Cut(rawURL, "?")
	return rawURL
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// normalizeEscapes decodes unreserved characters, escapes those that a path
// may not hold, and writes every escape in capitals.
func normalizeEscapes(path string) string {
	const (
		unreserved = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
		allowed    = unreserved + "/:@!$&'()*+,;="
	)
	out := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		c, literal := path[i], allowed
		if c == '%' && i+2 < len(path) {
			if decoded, err := strconv.ParseUint(path[i+1:i+3], 16, 8); err == nil {
				c, literal = byte(decoded), unreserved
				i += 2
			}
		}
		if strings.IndexByte(literal, c) >= 0 {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

// removeDotSegments is RFC 3986, section 5.2.4. Unlike path.Clean it keeps
// empty segments and a final slash.
func removeDotSegments(path string) string {
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	kept := make([]string, 0, len(segments))
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
