package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An Operation is one of an HTTP API's, in the terms of the gateway's calls.
type Operation struct {
	// Name is its method and path.
	Name, Summary string
	// Path has the argument "path", or those of a named route.
	Path  []PathArgument
	Query []Parameter
	// Bodies are alternatives.
	Bodies       []Body
	BodyRequired bool
}

// A PathArgument is a path or a part of one. Its Template may have parameters in braces.
type PathArgument struct {
	Name, Template string
	// Whole is set if the template is one parameter and nothing else.
	Whole *Parameter
}

// A Parameter is a value that travels as text.
type Parameter struct {
	Name                 string
	Schema               jsontext.Value
	Required, AllowEmpty bool
	Style                Style
}

// A Style is how a parameter's lists and objects are spelled.
type Style uint8

// The styles.
const (
	Exploded Style = iota // a=1&a=2, and an object's fields by their own names
	Joined                // all in one value
	Deep                  // a[b]=1
)

// A Body is a request's, in one encoding.
type Body struct {
	Encoding Encoding
	Schema   jsontext.Value
	// Styles are those of a form's fields.
	Styles map[string]Style
}

// An Encoding is how the gateway reads a body.
type Encoding uint8

// The encodings.
const (
	Opaque Encoding = iota
	JSON
	Form
	PlainText
)

// requests returns a way for each encoding of the body.
func (r *schemaReader) requests(op Operation) (ways []way) {
	wholes := make([]*domain, len(op.Path))
	for i, argument := range op.Path {
		if argument.Whole != nil {
			wholes[i] = asText(r.read(argument.Whole.Schema), false)
		}
	}
	query := &domain{types: objectType}
	for _, p := range op.Query {
		query = r.both(query, fieldsFor(p, r.read(p.Schema)))
	}
	add := func(body func(*ruler) Member) {
		ways = append(ways, way{subjectOf(op.Summary, ""), func(r *ruler) (args Object) {
			for i, argument := range op.Path {
				args.Members = append(args.Members, Member{Name: argument.Name, Rule: r.pathRule(argument, wholes[i])})
			}
			if len(query.properties) > 0 || query.others == othersAllowed {
				args.Members = append(args.Members, Member{Name: "query", Optional: !query.requiresAny(), Rule: r.rule(query, Unknown, 0)})
			}
			if body != nil {
				args.Members = append(args.Members, body(r))
			}
			if len(args.Members) > 0 {
				first := &args.Members[0]
				first.Why = join("; ", join(", ", op.Name, Summary(op.Summary)), first.Why)
			}
			return args
		}})
	}
	for _, body := range op.Bodies {
		add(r.body(body, op.BodyRequired))
	}
	if ways == nil {
		add(nil)
	}
	return ways
}

func (r *schemaReader) body(b Body, required bool) func(*ruler) Member {
	d := r.read(b.Schema)
	if d.types == anyType && !d.isMap() { // many descriptions leave out a body's type
		d = r.both(d, &domain{types: objectType})
	}
	switch b.Encoding {
	case PlainText:
		d, required = asText(d, false), false // an empty body is none
	case Form:
		form := &domain{types: objectType, others: d.others, unread: d.unread}
		for _, p := range d.properties {
			form = r.both(form, fieldsFor(Parameter{Name: p.name, Required: p.required && !p.readOnly, Style: b.Styles[p.name]}, p.domain))
		}
		d, required = form, required && form.requiresAny()
	}
	return func(r *ruler) Member {
		if b.Encoding == Opaque {
			return Member{Name: "body", Optional: true, Rule: Rule{Open: Upload}}
		}
		return Member{Name: "body", Optional: !required, Rule: r.rule(d, Unknown, 0)}
	}
}

func (d *domain) requiresAny() bool {
	return slices.ContainsFunc(d.properties, func(p property) bool { return p.required })
}

// pathRule holds a template by its two ends, since no keyword matches a
// pattern. The gateway has refused dot segments before that.
func (r *ruler) pathRule(argument PathArgument, whole *domain) (rule Rule) {
	if whole != nil {
		return scalarRule(whole, cmp.Or(r.tool.kindOf(argument.Whole.Name, whole), kindOfName(argument.Name)))
	}
	template := argument.Template
	first, last := strings.IndexByte(template, '{'), strings.LastIndexByte(template, '}')
	if first < 0 || last < first {
		return Rule{Limits: []Limit{{Keyword: "equals", Value: encode(template)}}}
	}
	if template[:first] == "/" && last == len(template)-1 { // it has no ends
		return Rule{Open: Path}
	}
	if first > 0 {
		rule.Limits = append(rule.Limits, Limit{Keyword: "prefix", Value: encode(template[:first])})
	}
	if last < len(template)-1 {
		rule.Limits = append(rule.Limits, Limit{Keyword: "suffix", Value: encode(template[last+1:])})
	}
	if template[0] == '/' {
		rule.Open = Template
	}
	return rule
}

// fieldsFor returns the fields of a query or a form in which a parameter arrives.
func fieldsFor(p Parameter, d *domain) *domain {
	fields := &domain{types: objectType}
	if !d.is(objectType) || p.Style == Joined {
		// A null and an empty list are sent as nothing.
		required := p.Required && !d.allows(nullType|listType|objectType)
		fields.properties = []property{{name: p.Name, required: required, domain: asText(d, p.AllowEmpty)}}
	}
	hasParts := func(p property) bool { return p.allows(listType | objectType) }
	switch {
	case p.Style == Joined, p.Style == Exploded && (!d.allows(objectType) || d.types == anyType), !d.allows(objectType | listType):
	case d.allows(listType) || d.isMap() || d.others == othersAllowed || p.Style == Deep && slices.ContainsFunc(d.properties, hasParts):
		fields.others, fields.unread = othersAllowed, "the parts of "+p.Name+" come under names of their own"
	default:
		for _, part := range d.properties {
			if p.Style == Deep {
				part.name = p.Name + "[" + part.name + "]"
			}
			fields.properties = append(fields.properties, property{name: part.name, domain: asText(part.domain, p.AllowEmpty)})
		}
	}
	return fields
}

// asText returns the domain of a value once it is sent as text. A list comes
// as one string or as several, so it keeps no limit either.
func asText(d *domain, allowEmpty bool) *domain {
	text := &domain{types: stringType, format: d.format, description: d.description}
	if d.is(stringType) {
		text.maxLength = d.maxLength
	}
	if d.is(booleanType) {
		text.format = switchFormat
	}
	// Clients spell fractions and booleans in several ways.
	isPlain := func(value string) bool { return value[0] == '"' || strings.Trim(value, "-0123456789") == "" }
	if d.is(stringType|numberType) && d.values != nil && !slices.ContainsFunc(d.values, func(v string) bool { return !isPlain(v) }) {
		for _, value := range d.values {
			if value[0] != '"' {
				value = `"` + value + `"`
			}
			text.values = append(text.values, value)
		}
		if allowEmpty || d.allows(nullType) {
			text.values = append(text.values, `""`)
		}
		text.values = distinct(text.values)
	}
	return text
}
