package jws

import (
	"slices"
	"strconv"
	"strings"
)

// Plain reads JSON in the one spelling that Mandat writes: known members in a
// known order, no space, and only printable ASCII without escapes. It is a
// shortcut for what every call brings. Anything else makes it fail, and then the
// JSON parser decides; fuzz tests hold each use to that parser's reading.
//
// A failure sticks, so use nothing that was read unless [Plain.Done] is true.
type Plain struct {
	rest   string
	failed bool
}

// PlainReader is implemented by claims that have such a shortcut.
type PlainReader interface {
	// ReadPlain reports whether it has read all of p. If not, it changes nothing.
	ReadPlain(p Plain) bool
}

// NewPlain starts reading text. The strings that it yields are parts of text.
func NewPlain(text string) Plain { return Plain{rest: text} }

// Has reads a literal, if it comes next.
func (p *Plain) Has(literal string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, literal)
	return found
}

// Expect reads a literal.
func (p *Plain) Expect(literal string) { p.Require(p.Has(literal)) }

// Require fails unless ok.
func (p *Plain) Require(ok bool) {
	if !ok {
		p.rest, p.failed = "", true
	}
}

// Text reads a literal and then a string.
func (p *Plain) Text(literal string) string {
	p.Expect(literal)
	p.Expect(`"`)
	text, rest, closed := strings.Cut(p.rest, `"`)
	p.rest = rest
	p.Require(closed && isPlain(text))
	return text
}

// Optional is Text if the literal comes next, and otherwise "".
func (p *Plain) Optional(literal string) string {
	if !p.Has(literal) {
		return ""
	}
	return p.Text("")
}

// Number reads a literal and then a whole number, no larger than a [Time].
func (p *Plain) Number(literal string) uint64 {
	p.Expect(literal)
	end := 0
	for end < len(p.rest) && '0' <= p.rest[end] && p.rest[end] <= '9' {
		end++
	}
	digits := p.rest[:end]
	p.rest = p.rest[end:]
	number, err := strconv.ParseUint(digits, 10, 64)
	p.Require(err == nil && number <= maxTime && (digits == "0" || digits[0] != '0'))
	return number
}

// Time reads a literal and then a time.
func (p *Plain) Time(literal string) Time { return Time(p.Number(literal)) } //nolint:gosec // at most maxTime

// Audience reads a literal and then an aud claim.
func (p *Plain) Audience(literal string) Audience {
	p.Expect(literal)
	listed := p.Has(`[`)
	audience := Audience{p.Text("")}
	for listed && !p.failed && !p.Has(`]`) {
		audience = append(audience, p.Text(`,`))
	}
	p.Require(!slices.Contains(audience, ""))
	return audience
}

// Between reads a literal, and then up to and including the first end. What it
// returns is unchecked, and needs a JSON parser.
func (p *Plain) Between(literal, end string) string {
	p.Expect(literal)
	text, rest, ended := strings.Cut(p.rest, end)
	p.rest = rest
	p.Require(ended)
	return text
}

// Done reports whether the text ends with the literal, and nothing has failed.
func (p *Plain) Done(literal string) bool { return !p.failed && p.rest == literal }

func isPlain(text string) bool {
	for i := range len(text) {
		if text[i]-' ' > '~'-' ' {
			return false
		}
	}
	return !strings.Contains(text, `\`)
}
