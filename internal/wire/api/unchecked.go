package api

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// Unread names the arguments in which a null stands for a call's unchecked input, if it has any.
func Unread(unchecked string, ambiguous []string) string {
	if unchecked != "" && len(ambiguous) == 0 {
		return "body"
	}
	return strings.Join(ambiguous, " ")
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
// read differently, and the names of those that hold one. Where that does
// not help, they come back as they are, for the grant to refuse.
func SoundArguments(sent []byte) (args []byte, ambiguous []string) {
	if args = strictjson.Sound(sent); bytes.Equal(args, sent) || args[0] != '{' {
		return sent, nil
	}
	for quoted, value := range strictjson.Members(sent) {
		if name, _ := jsontext.AppendUnquote(nil, quoted); strictjson.Check(value) != nil {
			if len(name) == 0 || bytes.ContainsFunc(name, unicode.IsSpace) {
				return sent, nil
			}
			ambiguous = append(ambiguous, string(name))
		}
	}
	if ambiguous == nil {
		return sent, nil
	}
	return args, ambiguous
}
