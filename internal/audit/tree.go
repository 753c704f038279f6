package audit

import (
	"math/bits"
	"slices"
	"sort"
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

// removals holds the entries without a body until a later entry excuses them.
type removals struct {
	missing []gap
}

// gap is up to 64 neighbouring entries on neighbouring lines.
type gap struct {
	index, line int64
	open        uint64 // a bit for each entry that is missing and not excused
}

func (r *removals) miss(index, line int64) {
	last := len(r.missing) - 1
	if last < 0 || index-r.missing[last].index >= 64 {
		r.missing, last = append(r.missing, gap{index: index, line: line}), last+1
	}
	r.missing[last].open |= 1 << (index - r.missing[last].index)
}

func (r *removals) excuse(ranges [][2]int64) {
	for _, run := range ranges {
		first := sort.Search(len(r.missing), func(i int) bool { return r.missing[i].index+64 > run[0] })
		for i := first; i < len(r.missing) && r.missing[i].index < run[1]; i++ {
			g := &r.missing[i]
			for index := max(run[0], g.index); index < min(run[1], g.index+64); index++ {
				g.open &^= 1 << (index - g.index)
			}
		}
	}
}

// unexcused returns the first entry that is missing without leave.
func (r *removals) unexcused() (index, line int64, found bool) {
	i := slices.IndexFunc(r.missing, func(g gap) bool { return g.open != 0 })
	if i < 0 {
		return 0, 0, false
	}
	offset := int64(bits.TrailingZeros64(r.missing[i].open))
	return r.missing[i].index + offset, r.missing[i].line + offset, true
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
