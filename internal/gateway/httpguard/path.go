package httpguard

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/urlpath"
)

const (
	maxPathBytes = 4 << 10
	// maxSpellings bounds what the habits make of one path.
	maxSpellings = 64
)

// A habit is what some servers do to a path before they split and decode it.
type habit struct {
	doubt
	pattern     *regexp.Regexp
	replacement string
	// certain says that the tools file gives this API the habit.
	certain bool
}

// habitsOf returns the habits that an API may have.
func habitsOf(reads toolsfile.Reads) (habits []habit) {
	add := func(stated, stateIfSo string, d doubt, replacement string, patterns ...string) {
		if stated == stateIfSo {
			habits = append(habits, habit{d, regexp.MustCompile(patterns[0]), replacement, true})
		}
		for _, pattern := range patterns {
			if stated == "" {
				habits = append(habits, habit{d, regexp.MustCompile(pattern), replacement, false})
			}
		}
	}
	add(reads.EscapedSlash, "separator", doubt{"the path has an escaped slash", "escaped_slash: text or separator"}, "/", `%2[Ff]`)
	add(reads.Backslash, "separator", doubt{"the path has a backslash", "backslash: text or separator"}, "/", `\\|%5[Cc]`, `\\`)
	// A parameter may end with its segment or with the path, count only in the last segment, or be escaped.
	add(reads.Semicolon, "parameter", doubt{"the path has a semicolon", "semicolon: text or parameter"}, "", `;[^/]*`, `;.*`, `;[^/]*$`, `(;|%3[Bb])[^/]*`)
	add(reads.DoubleSlash, "merged", doubledSlash, "/", `//+`)
	if reads.Decoded == "" {
		add("", "twice", doubt{"the path is encoded twice", "decoded: once or twice"}, "%$1", encodedTwice().String())
	}
	return habits
}

var (
	doubledSlash = doubt{"the path has a doubled slash", "double_slash: kept or merged"}
	encodedTwice = lazy.Regexp(`%25([0-9A-Fa-f]{2})`)
	// escapedDigit hides a second encoding, as in %25%32%46.
	escapedDigit = lazy.Regexp(`%(3[0-9]|[46][1-6])`)
)

// readPath returns the decoded segments of each reading, or none if they cannot be told.
func (g *gateway) readPath(sent string) (readings [][]string, why doubts, err error) {
	sent = cmp.Or(sent, "/")
	switch decoded := urlpath.Unescape(sent); {
	case urlpath.DotSegment(sent) != "":
		return nil, nil, errors.New("the path has a dot segment")
	case sent[0] != '/':
		return nil, nil, errors.New("the path does not start with a slash")
	case len(sent) > maxPathBytes:
		return nil, doubts{{cause: fmt.Sprintf("the path is over %d bytes", maxPathBytes)}}, nil
	case !utf8.ValidString(decoded):
		return nil, doubts{{cause: "the path is not plain UTF-8 text"}}, nil
	case g.Tools.Reads.DoubleSlash == "" && (strings.HasPrefix(sent, "//") || strings.HasPrefix(sent, `/\`)):
		return nil, doubts{doubledSlash}, nil // a URL parser takes what follows for a host
	}
	spellings, why := g.respell(sent)
	if len(spellings) > maxSpellings {
		return nil, why, nil
	}
	for _, spelling := range spellings {
		segments := strings.Split(spelling[1:], "/")
		for i, segment := range segments {
			segments[i] = strings.ToValidUTF8(urlpath.Unescape(segment), "\uFFFD")
			if strings.ContainsFunc(segments[i], unicode.IsControl) || segment != "" && strings.Trim(segments[i], ". ") == "" {
				return nil, append(why, doubt{cause: "the path has a control character, or a segment of only dots and spaces"}), nil
			}
		}
		if !slices.ContainsFunc(readings, func(other []string) bool { return slices.Equal(other, segments) }) {
			readings = append(readings, segments)
		}
	}
	return readings, why, nil
}

// respell applies the habits in every order, as a chain of proxies and servers
// might. It gives up past maxSpellings.
func (g *gateway) respell(sent string) (spellings []string, why doubts) {
	if !strings.ContainsAny(sent, `%;\`) && !strings.Contains(sent, "//") {
		return []string{sent}, nil
	}
	if sent = escapedDigit().ReplaceAllStringFunc(sent, urlpath.Unescape); g.Tools.Reads.Decoded == "twice" {
		sent = encodedTwice().ReplaceAllString(sent, "%$1")
	}
	reached := []string{sent}
	for i := 0; i < len(reached); i++ {
		if len(reached) > maxSpellings {
			return reached, why
		}
		final := true
		for _, h := range g.habits {
			if !h.pattern.MatchString(reached[i]) {
				continue
			}
			if next := h.pattern.ReplaceAllString(reached[i], h.replacement); !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
			if h.certain {
				final = false
			} else {
				why.add(h.cause, h.setting)
			}
		}
		if final {
			spellings = append(spellings, reached[i])
		}
	}
	return spellings, why
}
