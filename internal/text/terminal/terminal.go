// Package terminal keeps other people's text from acting on a terminal.
package terminal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line spells out, as Go would, every character that could move the cursor,
// start a line, reorder text or hide.
func Line(text string) string { return escape(text, "") }

// Text is [Line], but keeps line ends and tabs.
func Text(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; !invalid && (unicode.IsPrint(r) || strings.ContainsRune(keep, r)) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Shorten cuts text to at most n characters, and marks the cut.
func Shorten(text string, n int) string {
	if runes := []rune(text); len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return text
}

// Word quotes text, if need be, as one word of a POSIX shell's command.
func Word(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return Quote(text)
}

// Quote is [Word] with quotes in any case.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Copy writes what it reads as [Text], as it arrives, and ends the last line.
func Copy(w io.Writer, r io.Reader) error {
	in, out := bufio.NewReader(r), bufio.NewWriter(w)
	for last := '\n'; ; {
		next, _, err := in.ReadRune()
		if err != nil {
			if last != '\n' {
				_ = out.WriteByte('\n') // Flush reports a failure
			}
			if errors.Is(err, io.EOF) {
				return out.Flush()
			}
			return errors.Join(err, out.Flush())
		}
		if next == '\r' {
			continue
		}
		last = next
		_, _ = out.WriteString(Text(string(next))) // Flush reports a failure
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

// EscapeJSON writes as \u escapes the characters of a JSON text that are not plain. Printable ASCII must be.
func EscapeJSON(text []byte, plain func(rune) bool) []byte {
	ascii := 0
	for ascii < len(text) && ' ' <= text[ascii] && text[ascii] <= '~' {
		ascii++
	}
	out := append(make([]byte, 0, len(text)), text[:ascii]...)
	for _, r := range string(text[ascii:]) {
		if r == '\n' || plain(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
