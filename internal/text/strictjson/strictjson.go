// Package strictjson refuses JSON that two parsers could read differently, so
// that what a tool acts on is what was checked.
//
// Errors give a byte offset and never quote the input, which may hold secrets.
package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxMembers bounds the names that a reader holds at once: those of an object
// and of the objects around it. Each takes many times its size in memory.
const MaxMembers = 100_000

// ErrTooWide reports JSON over [MaxMembers].
var ErrTooWide = fmt.Errorf("a JSON object and those around it have more than %d members", MaxMembers)

// Check returns nil if data is exactly one JSON value in valid UTF-8, with no
// lone surrogate, at most MaxDepth levels and MaxMembers members, and no object
// with two names that are equal in any letter case.
func Check(data []byte) error {
	c := checker{Open(data, jsontext.AllowDuplicateNames(true))}
	defer c.decoder.Close()
	if err := c.value(1, 0); err != nil {
		return err
	}
	if end := c.decoder.InputOffset(); len(bytes.TrimLeft(data[end:], " \t\r\n")) > 0 {
		return fmt.Errorf("more data follows the JSON value, after byte %d", end)
	}
	return nil
}

// Fold maps names that a case-insensitive parser could confuse to one string.
// Go's encoding/json, for one, reads "path", "PATH" and "Path" as one member.
func Fold(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

type checker struct{ decoder *Decoder }

func (c checker) value(depth, around int) error {
	kind := c.decoder.PeekKind()
	if kind != '{' && kind != '[' {
		_, err := c.decoder.ReadValue()
		return c.explain(err)
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	if _, err := c.decoder.ReadToken(); err != nil {
		return c.explain(err)
	}
	seen := map[string]bool{}
	for next := c.decoder.PeekKind(); next != '}' && next != ']'; next = c.decoder.PeekKind() {
		if kind == '{' {
			token, err := c.decoder.ReadToken()
			if err != nil {
				return c.explain(err)
			}
			name := Fold(token.String())
			if seen[name] {
				return fmt.Errorf("a JSON object has a duplicate name (letter case aside) before byte %d", c.decoder.InputOffset())
			}
			if seen[name] = true; around+len(seen) > MaxMembers {
				return ErrTooWide
			}
		}
		if err := c.value(depth+1, around+len(seen)); err != nil {
			return err
		}
	}
	_, err := c.decoder.ReadToken()
	return c.explain(err)
}

// explain rewords the decoder's errors, which quote the input.
func (c checker) explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is empty or cut short")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return errors.New("invalid JSON")
	case !utf8.Valid(c.decoder.UnreadBuffer()):
		return errors.New("the JSON is not valid UTF-8")
	case syntax.Err != nil && strings.Contains(syntax.Err.Error(), "surrogate"):
		return fmt.Errorf("the JSON has a lone surrogate at byte %d", syntax.ByteOffset)
	}
	return fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset)
}
