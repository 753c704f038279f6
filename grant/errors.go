package grant

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

var (
	// ErrDenied is wrapped by every refusal of a call.
	ErrDenied = errors.New("the grant does not allow the call")
	// ErrWider is wrapped by every refusal of a grant that exceeds its parent.
	ErrWider = errors.New("the grant is wider than its parent")
)

// An Error explains a refusal. It wraps [ErrDenied] or [ErrWider], or nothing
// when a grant is malformed. Only its Hint can hold a value from a call.
type Error struct {
	// Field is "scope", "tool", "tier" or "argument" for ErrDenied. Otherwise it
	// is a dotted path into the grant, such as "tools.pay/transfer.args.amount.max".
	Field string
	// Line is the line of a malformed grant's text, or zero.
	Line int
	// Message says what is wrong.
	Message string
	// Hint says what to do, or what the grant holds. It may be empty. For a denied
	// argument it names the word or value, so it is for the sender and not for a log.
	Hint string

	// Argument is the dotted path of a denied argument, such as "body.items.0.to".
	Argument string
	// Keyword is the key that denied it, such as "max". It is "other_args" or
	// "other_fields" for an unnamed one, "optional" for a missing one, "nullable"
	// for a null, and "cases" for an excluded tool.
	Keyword string
	// Rule is a JSON Pointer to where that key stands, or would stand, in the
	// grant: "/tools/pay~1transfer/cases/1/args/amount/max".
	Rule string

	kind error
	// sent and says are what the call and the grant hold, until they join Hint.
	sent, says string
}

// Error returns the message with its place, and without the hint.
func (e *Error) Error() string {
	text := e.Message
	if e.kind == nil && e.Field != "" {
		text = e.Field + ": " + text
	}
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	return text
}

// Unwrap returns [ErrDenied], [ErrWider] or nil.
func (e *Error) Unwrap() error { return e.kind }

// Inside the package errors are *Error, and gain their place on the way out.

func problem(format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...)}
}

func (e *Error) hint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// in puts field in front of e's path. It passes nil through.
func (e *Error) in(field string) *Error {
	if e != nil {
		e.Field = strings.TrimSuffix(printable(field)+"."+e.Field, ".")
	}
	return e
}

// at sets e's line, unless a closer one is known. It passes nil through.
func (e *Error) at(line int) *Error {
	if e != nil && e.Line == 0 {
		e.Line = line
	}
	return e
}

func (e *Error) as(kind error, field string) *Error {
	e.kind, e.Field = kind, field
	return e
}

// public keeps a nil *Error from becoming a non-nil error.
func public(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}

func shorten(text string) string {
	if len(text) > maxQuotedBytes {
		return strings.ToValidUTF8(text[:maxQuotedBytes], "") + "..."
	}
	return text
}

func quote(text string) string { return strconv.Quote(shorten(text)) }

// printable makes text safe for a terminal or a log line.
func printable(text string) string {
	if strings.ContainsFunc(shorten(text), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return quote(text)
	}
	return shorten(text)
}

// listing names the first few of names.
func listing(names []string) string {
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > maxListedNames:
		return fmt.Sprintf("%s and %d more", listing(names[:maxListedNames]), len(names)-maxListedNames)
	}
	return printable(strings.Join(names, ", "))
}

// unknownKey refuses key, and suggests the known key that it most resembles.
func unknownKey(key string, known ...string) *Error {
	return problem("unknown key").hint("the keys here are %s", strings.Join(known, ", ")).suggest(key, known...)
}

// suggest replaces e's hint if one of known resembles what was written.
func (e *Error) suggest(written string, known ...string) *Error {
	nearest := min(len(written)/3+1, 3) + 1
	for _, candidate := range known {
		if d := editDistance(strings.ToLower(shorten(written)), candidate); d < nearest {
			nearest = d
			e.Hint = "did you mean " + candidate + "?"
		}
	}
	return e
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
