package api

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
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

// Arguments in doubt are searched if they are this few, and their names this short.
const maxSearched, maxNameBytes = 256, 256

// SoundArguments returns a tool's arguments with a null for what two parsers could
// read differently, and the names of those that hold one. Where that does
// not help, they come back as they are, for the grant to refuse.
//
// Of n and N, a server may take either or both. So both are in doubt, and the
// second is judged as one more argument, N#2.
func SoundArguments(sent []byte) (args []byte, ambiguous []string) {
	spellings, count := map[string][]string{}, 0
	for quoted := range strictjson.Members(sent) {
		name := unquote(quoted)
		if count++; count > maxSearched || len(name) > maxNameBytes {
			return sent, nil
		}
		spellings[strictjson.Fold(name)] = append(spellings[strictjson.Fold(name)], name)
	}
	args = []byte{'{'}
	for quoted, value := range strictjson.Members(sent) {
		name := unquote(quoted)
		if alike := spellings[strictjson.Fold(name)]; len(alike) > 1 {
			ambiguous, value = append(ambiguous, name), []byte("null")
			if i := slices.Index(alike, name); i > 0 {
				name = fmt.Sprintf("%s#%d", name, i+1)
				ambiguous = append(ambiguous, name)
				quoted, _ = jsontext.AppendQuote(nil, name) // invalid UTF-8 was replaced
			}
		} else if strictjson.Check(value) != nil {
			ambiguous, value = append(ambiguous, name), strictjson.Sound(value)
		}
		args = fmt.Appendf(args, "%s:%s,", quoted, value)
	}
	args[len(args)-1] = '}'
	if ambiguous == nil || !jsontext.Value(sent).IsValid(strictjson.Lenient) || strictjson.Check(args) != nil || !slices.Equal(strings.Fields(Unread("", ambiguous)), ambiguous) {
		return sent, nil
	}
	return args, ambiguous
}

func unquote(quoted []byte) string {
	name, _ := jsontext.AppendUnquote(nil, quoted) // invalid UTF-8 is replaced
	return string(name)
}
