package audit

import (
	"fmt"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/tlog"
)

// LeafHash returns the hash of an entry, as an export spells it.
func LeafHash(entry []byte) tlog.Hash { return tlog.RecordHash(ASCII(entry)) }

// ASCII escapes all else in compact JSON. A shell that redirects through a code
// page then changes no byte, and a terminal acts on none.
func ASCII(text []byte) []byte {
	const del = unicode.MaxASCII
	first := slices.IndexFunc(text, func(b byte) bool { return b >= del })
	if first < 0 {
		return text
	}
	out := slices.Clone(text[:first])
	for _, r := range string(text[first:]) {
		if r < del {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
