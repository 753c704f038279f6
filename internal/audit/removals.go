package audit

import (
	"math/bits"
	"slices"
	"sort"
)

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
