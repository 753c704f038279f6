package api

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// ambiguousPrefix starts a call's unchecked input if some of its arguments have
// no single reading. So the names travel, and are approved, with that text.
const ambiguousPrefix = "Ambiguous: "

// Ambiguity returns the unchecked input of a call with such arguments. Sent
// describes their bytes.
func Ambiguity(arguments []string, sent string) string {
	return ambiguousPrefix + strings.Join(arguments, " ") + "\n" + sent
}

// Ambiguous returns the names that [Ambiguity] was given, with spaces between.
func Ambiguous(unchecked string) string {
	if rest, found := strings.CutPrefix(unchecked, ambiguousPrefix); found {
		names, _, _ := strings.Cut(rest, "\n")
		return names
	}
	return ""
}

// Unread names the arguments in which a null stands for a call's unchecked input, if it has any.
func Unread(unchecked string) string {
	if unchecked == "" {
		return ""
	}
	return cmp.Or(Ambiguous(unchecked), "body")
}

// maxShownBytes fits a request for approval even if every byte is escaped.
const maxShownBytes = 32 << 10

// Show is what an approver is told of unchecked bytes.
func Show(sent []byte) string {
	if len(sent) <= maxShownBytes && utf8.Valid(sent) {
		return "\n" + string(sent)
	}
	return fmt.Sprintf("not shown: %d bytes with the SHA-256 %x", len(sent), sha256.Sum256(sent))
}

// SoundArguments returns a tool's arguments with a null for what two parsers could
// read differently, and the unchecked input that goes with them. Where that does
// not help, they come back as they are, for the grant to refuse.
func SoundArguments(sent []byte) (args []byte, unchecked string) {
	if args = strictjson.Sound(sent); bytes.Equal(args, sent) || args[0] != '{' {
		return sent, ""
	}
	var ambiguous []string
	for quoted, value := range strictjson.Members(sent) {
		if name, _ := jsontext.AppendUnquote(nil, quoted); strictjson.Check(value) != nil {
			if len(name) == 0 || bytes.ContainsFunc(name, unicode.IsSpace) {
				return sent, ""
			}
			ambiguous = append(ambiguous, string(name))
		}
	}
	if ambiguous == nil {
		return sent, ""
	}
	return args, Ambiguity(ambiguous, Show(sent))
}
