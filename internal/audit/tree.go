package audit

import (
	"slices"
	"unicode"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/text/terminal"
)

// frontier is a growing tree, of which only the roots of its complete subtrees
// are kept: one for each bit that is set in its size.
type frontier struct {
	size  int64
	roots []tlog.Hash
}

func (f *frontier) add(hash tlog.Hash) {
	for n := f.size; n&1 == 1; n >>= 1 {
		last := len(f.roots) - 1
		hash, f.roots = tlog.NodeHash(f.roots[last], hash), f.roots[:last]
	}
	f.roots = append(f.roots, hash)
	f.size++
}

func (f *frontier) root() tlog.Hash {
	// TreeHash asks for exactly these hashes, in this order.
	root, _ := tlog.TreeHash(f.size, tlog.HashReaderFunc(func([]int64) ([]tlog.Hash, error) { return f.roots, nil }))
	return root
}

// LeafHash returns the hash of an entry, as an export spells it.
func LeafHash(entry []byte) tlog.Hash { return tlog.RecordHash(ASCII(entry)) }

// ASCII escapes all else in compact JSON. A shell that redirects through a code
// page then changes no byte, and a terminal acts on none.
func ASCII(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b >= unicode.MaxASCII }) {
		return slices.Clip(text)
	}
	return terminal.EscapeJSON(text, func(r rune) bool { return r < unicode.MaxASCII })
}
