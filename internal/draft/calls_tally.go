package draft

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	maxListed      = 24
	maxListedBytes = 100
)

// A tally counts values while they are few, short and fit to be written down.
type tally struct {
	n      int
	counts map[string]int // by JSON; nil once there is no list to make
}

var date = lazy.Regexp(`^"\d{4}-\d\d-\d\d`)

func (t *tally) add(l *learner, value jsontext.Value) {
	if t.n++; t.n == 1 {
		t.counts = map[string]int{}
	}
	switch {
	case t.counts == nil:
	case t.counts[string(value)] > 0, len(t.counts) < maxListed && canList(value) && !date().Match(value) && l.take(2*maxListedBytes):
		t.counts[string(value)]++
	default:
		t.counts = nil
	}
}

func canList(value jsontext.Value) bool {
	if len(value) > maxListedBytes {
		return false
	}
	if value.Kind() == '"' {
		return !looksSecret(unquote(value))
	}
	return !looksSecret(string(value))
}

// repeats reports whether there were at least least values, each seen times times
// on average. The share of values seen once estimates how often the next is new,
// and must be at most one in rarity.
func (t *tally) repeats(least int, times float64, rarity int) bool {
	once := 0
	for _, n := range t.counts {
		if n == 1 {
			once++
		}
	}
	return t.counts != nil && t.n >= least && float64(t.n) >= times*float64(len(t.counts)) && once*rarity <= t.n
}

// isList reports whether the values so clearly repeat that a person would list them.
func (t *tally) isList(l *learner, s site, pays bool) bool {
	switch isID := strings.HasSuffix(strings.TrimSuffix(strings.ToLower(s.name), "s"), "id"); {
	case s.secret || t.counts == nil:
		return false
	case s.kind == Target && (l.tight || pays || !isID):
		return l.tight || t.repeats(2, 1.5, 3)
	case s.kind == Choice:
		return t.repeats(8, 4, 10) && len(t.counts) <= 12
	case s.kind == Unknown || s.kind.isRisky():
		return t.repeats(10, 5, 20) && len(t.counts) <= 8
	}
	return false
}

func (t *tally) values() (values []jsontext.Value) {
	for _, value := range slices.Sorted(maps.Keys(t.counts)) {
		values = append(values, jsontext.Value(value))
	}
	return values
}

func (t *tally) limit() Limit {
	if values := t.values(); len(values) > 1 {
		return limit("one_of", values, "only these %d, in %s", len(values), wording.Count(t.n, "value"))
	}
	return limit("equals", t.values()[0], "no other in %s", wording.Count(t.n, "value"))
}
