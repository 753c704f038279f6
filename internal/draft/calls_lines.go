package draft

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/wire/journal"
)

// maxLines is how many calls a note names. A replay names them all.
const maxLines = 10

// A place is where a call stands in a journal.
type place struct {
	line int
	// older is the name of the journal's predecessor, if the call is there.
	older string
}

func placeOf(call journal.Call) place {
	if strings.HasSuffix(call.File, journal.Predecessor("")) {
		return place{call.Line, filepath.Base(call.File)}
	}
	return place{line: call.Line}
}

func (p place) number() string { return join(" of ", strconv.Itoa(p.line), p.older) }
func (p place) String() string { return "line " + p.number() }

// lines counts calls, and remembers where the first few are.
type lines struct {
	n     int
	first []place
	last  place
}

func (l *lines) add(p place) {
	if l.n > 0 && p == l.last { // another item of the same list
		return
	}
	if l.n, l.last = l.n+1, p; len(l.first) < maxLines {
		l.first = append(l.first, p)
	}
}

// merge adds the calls of other, which has none of l's.
func (l *lines) merge(other lines) {
	all := slices.Concat(l.first, other.first)
	slices.SortFunc(all, func(a, b place) int { return cmp.Or(cmp.Compare(b.older, a.older), cmp.Compare(a.line, b.line)) })
	l.n, l.first = l.n+other.n, all[:min(len(all), maxLines)]
}

func (l lines) String() string {
	if l.n == 1 {
		return "the call on " + l.first[0].String()
	}
	var numbers []string
	for _, p := range l.first {
		numbers = append(numbers, p.number())
	}
	text := fmt.Sprintf("%d calls, on lines %s", l.n, strings.Join(numbers, ", "))
	if more := l.n - len(l.first); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
