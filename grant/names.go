package grant

import (
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	digits       = "0123456789"
	alphanumeric = "abcdefghijklmnopqrstuvwxyz" + digits
)

func only(text, allowed string) bool { return strings.Trim(text, allowed) == "" }

func isName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && only(name[:1], alphanumeric) && only(name, alphanumeric+"._-")
}

// isToken reports whether text is a scope token of RFC 6749.
func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
}

func checkAll(list []string, check func(string) *Error) *Error {
	if len(list) > maxEntries {
		return problem("more than %d entries", maxEntries)
	}
	for _, item := range list {
		if err := check(item); err != nil {
			return err
		}
	}
	return nil
}

func checkAudience(audience string) *Error {
	if isName(audience) {
		return nil
	}
	if len(audience) <= maxAudienceBytes && isToken(audience) && !strings.Contains(audience, "#") {
		u, err := url.Parse(audience)
		if err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != "" && u.User == nil {
			return nil
		}
	}
	if strings.Contains(audience, "@") { // may hold a password, so it is not quoted
		return problem("an audience cannot have user info").hint("write a verifier's name or URL")
	}
	return problem("%s is neither a verifier's name nor an http(s) URL", quote(audience)).
		hint("a name has up to %d lower-case letters, digits, dots, dashes and underscores", maxNameBytes)
}

func checkScope(scope string) *Error {
	if !isToken(scope) || len(scope) > maxScopeBytes {
		return problem("%s is not a scope", quote(scope)).
			hint("a scope is up to %d ASCII characters, with no space, quote or backslash; list several as [a, b]", maxScopeBytes)
	}
	return nil
}

func checkToolID(id string) *Error {
	verifier, name, _ := strings.Cut(id, "/")
	switch {
	case !isName(verifier) || name == "":
		return problem("%s is not a tool id", quote(id)).
			hint("write VERIFIER/TOOL with the verifier's lower-case name, such as files/read_text_file or files/*")
	case len(id) > maxToolBytes:
		return problem("a tool id is longer than %d bytes", maxToolBytes)
	case strings.Contains(strings.TrimSuffix(name, "*"), "*"):
		return problem("%s has a * before its end", quote(id)).hint("only a trailing * is a pattern")
	case !isVisible(name):
		return problem("%s has a stray space or an invisible character", quote(id)).hint("remove it")
	}
	return nil
}

func isVisible(name string) bool {
	return utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

func checkBudgetName(name string) *Error {
	if !isName(name) {
		return problem("not a budget's name").hint("use lower-case letters, digits, dots, dashes and underscores, such as usd")
	}
	return nil
}

func checkDuration(d, longest time.Duration) *Error {
	if d < minDuration || d > longest || d%time.Second != 0 {
		return badDuration(longest)
	}
	return nil
}

func badDuration(longest time.Duration) *Error {
	return problem("expected whole seconds, from 1s to %dd", longest/day).hint("write a duration such as 90s, 15m, 8h or 7d")
}
