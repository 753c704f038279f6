package relay

import (
	"bytes"
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
)

// A secret has a prefix, so that it can be found in a text.
const secretPrefix = "mandat-onward-"

// anySecret also finds one that is wrapped, as Python's rich does, even inside a box.
var anySecret = sync.OnceValue(func() *regexp.Regexp {
	const gap = `[\s│]*`
	return regexp.MustCompile(strings.Join(strings.Split(secretPrefix, ""), gap) + "(?:" + gap + "[A-Z2-7]){26}")
})

func newSecret() string { return secretPrefix + rand.Text() }

// HasSecret reports whether a text may hold an onward URL's secret in one piece.
func HasSecret(text []byte) bool { return bytes.Contains(text, []byte(secretPrefix)) }

// Hide takes the secrets out of a text. HTTP clients put a request's URL in their
// errors and logs, so a server leaks one without meaning to.
func Hide(text []byte) []byte {
	return anySecret().ReplaceAllLiteral(text, []byte(secretPrefix+"hidden"))
}

func hide(text string) string { return string(Hide([]byte(text))) }
