package draft

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
)

const (
	maxMembers   = 128 // more names than that make an object a map
	maxSpellings = 3
	maxNameBytes = 128
	maxDepth     = 8 // of objects and lists, well within a grant's nesting
	memberBytes  = 2 << 10
)

// A site is where a value stands in a tool's calls.
type site struct {
	tool, name     string
	kind           Kind
	depth          int
	inList, secret bool
}

func (s site) member(name string) site {
	s.name, s.kind, s.depth, s.secret = name, kindOfName(name), s.depth+1, s.secret || namesSecret(name)
	return s
}

// A seenObject sums up the objects at one site.
type seenObject struct {
	n     int
	depth int
	// members are by folded name: a grant takes only one spelling of each.
	members  map[string][]*seenValue
	misspelt map[string]*lines // beyond maxSpellings
	// unnamed is set once a name was not kept.
	unnamed, full bool
}

func (o *seenObject) add(l *learner, s site, object jsontext.Value) {
	if o.n++; o.members == nil {
		o.members, o.misspelt, o.depth = map[string][]*seenValue{}, map[string]*lines{}, s.depth
	}
	for name, value := range children(object) {
		if member := o.member(l, s, name); member != nil {
			member.add(l, value)
		}
	}
}

// member returns nil for a name that is not kept.
func (o *seenObject) member(l *learner, s site, name string) *seenValue {
	folded := strictjson.Fold(name)
	spellings := o.members[folded]
	if i := slices.IndexFunc(spellings, func(v *seenValue) bool { return v.name == name }); i >= 0 {
		return spellings[i]
	}
	switch {
	case len(spellings) >= maxSpellings:
		entry(o.misspelt, folded).add(l.at)
		return nil
	case len(spellings) > 0:
	case o.full || len(name) > maxNameBytes || looksSecret(name):
		o.unnamed = true
		return nil
	case len(o.members) >= maxMembers || !l.take(memberBytes):
		o.unnamed, o.full = true, true
		return nil
	}
	member := &seenValue{site: s.member(name)}
	o.members[folded] = append(spellings, member)
	return member
}

// dataKey matches what is data and no field's name: an id, a path, an address.
var dataKey = lazy.Regexp(`^\d+$|\d{3}|^[^@]+@|/|\.[a-z]{1,4}$`)

// isMap reports whether the names are data, so that further calls will have others.
func (o *seenObject) isMap() bool {
	if o.unnamed || o.depth == 0 {
		return o.unnamed
	}
	once, data := 0, 0
	for _, spellings := range o.members {
		if spellings[0].n == 1 {
			once++
		}
		if dataKey().MatchString(spellings[0].name) {
			data++
		}
	}
	return data*2 > len(o.members) || o.n >= 3 && once >= max(6, o.n/2) && once*4 >= len(o.members)*3
}

func (o *seenObject) object(l *learner) (object Object) {
	isMap, pays := o.isMap(), false
	if isMap {
		object.Others = "the names vary, as a map's do, so others pass with any value"
	}
	for _, spellings := range o.members {
		pays = pays || spellings[0].kind == Amount
	}
	for _, folded := range slices.Sorted(maps.Keys(o.members)) {
		v := slices.MaxFunc(o.members[folded], func(a, b *seenValue) int { return cmp.Compare(a.n, b.n) })
		m := Member{Name: v.name, Optional: v.n < o.n || isMap, Rule: v.rule(l, pays)}
		if isMap && (dataKey().MatchString(v.name) || !v.kind.isRisky() && (v.n < 2 || v.n*2 < o.n)) {
			continue
		}
		misspelt := *entry(o.misspelt, folded)
		for _, other := range o.members[folded] {
			if other != v {
				misspelt.merge(other.calls)
			}
		}
		if misspelt.n > 0 {
			m.refused.merge(misspelt)
			m.cause = join(", or ", m.cause, "is spelled in another letter case")
		}
		object.Members = append(object.Members, m)
	}
	return object
}
