package draft

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"

	"github.com/mandat/mandat/internal/text/strictjson"
)

const (
	maxProperties = 1000
	// maxRules would fill a grant's file.
	maxRules = 40_000

	bySchema = "as the schema says"
	tooDeep  = "it lies too deep for this draft"
	// switchFormat marks a boolean that is sent as text.
	switchFormat = "boolean"
)

// A ruler turns domains into rules that admit all of them, but for unnamed members.
type ruler struct {
	// levels of objects and lists get rules. Deeper ones are left open.
	levels int
	rules  int
	// tool is the name and description of the tool at hand.
	tool subject
}

// object names d's properties, and closes it unless the schema invites others.
func (r *ruler) object(d *domain, level int) (o Object) {
	if d.others == othersAllowed {
		o.Others = cmp.Or(d.unread, "the schema takes other names too")
	}
	spellings := map[string]int{}
	for _, p := range d.properties {
		spellings[strictjson.Fold(p.name)]++
	}
	for _, p := range d.properties {
		switch {
		case p.types == 0: // no value will do
		case spellings[strictjson.Fold(p.name)] > 1:
			o.Others = "the schema has names that differ only in letter case, which a grant cannot list"
		case p.name == "" || len(p.name) > maxNameBytes || len(o.Members) == maxProperties:
			o.Others = "the schema has names that a grant cannot list"
		default:
			// OpenAPI requires a read-only property only in responses.
			rule := r.rule(p.domain, r.tool.kindOf(p.name, p.domain), level)
			o.Members = append(o.Members, Member{Name: p.name, Optional: !p.required || p.readOnly, Rule: rule})
		}
	}
	return o
}

// rule limits a value only if the schema gives it one type, since each keyword refuses the others.
func (r *ruler) rule(d *domain, kind Kind, level int) (rule Rule) {
	r.rules++
	isNested := d.is(objectType) || d.is(listType) && d.items != nil && d.items.allows(objectType|listType)
	switch {
	case isNested && (level >= r.levels || r.rules > maxRules):
		rule = Rule{Open: Nested, Why: tooDeep}
	case d.is(objectType) && d.isMap():
		rule = Rule{Open: Nested, Why: cmp.Or(d.unread, "the schema names no fields")}
	case d.is(objectType):
		rule.Fields = new(r.object(d, level+1))
	case d.is(listType):
		rule.add("max_length", d.maxItems)
		if each := r.rule(cmp.Or(d.items, anything), kind, level+1); each.isLimited() || each.Open != Unknown {
			rule.Each = &each
		}
	case d.allows(objectType | listType):
		rule = mixed(d, kind)
	default:
		rule = scalarRule(d, kind)
	}
	if rule.Nullable = d.allows(nullType) && d.types != anyType; len(rule.Limits) > 0 && rule.Open == Unknown {
		rule.Why = bySchema
	}
	return rule
}

// mixed flags a value that may be an object or a list, or else something else.
func mixed(d *domain, kind Kind) Rule {
	why := "the schema allows several types"
	if d.types == anyType {
		why = cmp.Or(d.unread, "the schema states no type")
	}
	switch {
	case kind.isRisky():
		return Rule{Open: kind, Why: why}
	case d.allows(objectType) || d.items == nil || d.items.allows(objectType):
		return Rule{Open: Nested, Why: why}
	}
	return Rule{Why: why}
}

func scalarRule(d *domain, kind Kind) (rule Rule) {
	switch {
	case len(d.values) == 1:
		return Rule{Limits: []Limit{{Keyword: "equals", Value: jsontext.Value(d.values[0])}}}
	case !d.allows(stringType | numberType):
		return Rule{}
	case len(d.values) > 0:
		var values []jsontext.Value
		for _, value := range d.values {
			values = append(values, jsontext.Value(value))
		}
		return Rule{Limits: []Limit{{Keyword: "one_of", Value: encode(values)}}}
	case d.is(numberType):
		rule.add("min", d.min)
		rule.add("max", d.max)
		if kind == Target || kind == Amount && (d.min == nil || d.max == nil) {
			rule.Open = kind
		}
		return rule
	case d.is(stringType):
		rule.add("max_length", d.maxLength)
	}
	if kind == Amount && !d.allows(numberType) {
		kind = TextAmount
	}
	if kind.isRisky() {
		rule.Open = kind
	}
	return rule
}

func (r *Rule) add(keyword string, bound *decimal.Decimal) {
	if bound != nil {
		r.Limits = append(r.Limits, Limit{Keyword: keyword, Value: jsontext.Value(bound.String())})
	}
}

// A subject is what a tool's name and description say that it works on.
type subject struct{ files, mail, sql bool }

func subjectOf(name, description string) (s subject) {
	for _, word := range wordsOf(name) {
		s.files, s.mail = s.files || kindOfWord(word) == Path, s.mail || kindOfWord(word) == Mail
	}
	s.sql = slices.ContainsFunc(wordsOf(name+" "+description), isSQL)
	return s
}

func isSQL(word string) bool { return word == "sql" || word == "sqlite" || word == "postgres" }

var (
	kindsByFormat = index(map[Kind]string{
		URL: "uri url iri uri-reference iri-reference", Mail: "email idn-email", Path: "path file-path directory-path", Target: "hostname",
		Position: "date date-time time", Text: "binary byte " + switchFormat,
	})
	// Words that leave no doubt at the start of a description.
	kindsByMention = index(map[Kind]string{Path: "path paths directory folder", URL: "url urls uri", SQL: "sql", Shell: "shell bash"})
)

// kindOf adds to [kindOfName] what a schema tells: a format, a description, and the tool's subject.
func (s subject) kindOf(name string, d *domain) Kind {
	kind, words := kindOfName(name), wordsOf(name)
	among := func(list ...string) bool { return len(words) == 1 && slices.Contains(list, words[0]) }
	format := d.format
	if d.items != nil {
		format = cmp.Or(format, d.items.format)
	}
	mentions := wordsOf(d.description[:min(len(d.description), 40)])
	switch {
	case kindsByFormat[format] != Unknown:
		return kindsByFormat[format]
	case s.files && among("source", "src", "destination", "dest", "dst", "target", "from", "to"):
		return Path
	case s.mail && among("to", "from", "recipient", "recipients"):
		return Mail
	case among("query", "queries") && (s.sql || slices.ContainsFunc(mentions, isSQL)):
		return SQL
	case kind == Unknown:
		for _, word := range mentions {
			kind = cmp.Or(kind, kindsByMention[word])
		}
	}
	return kind
}
