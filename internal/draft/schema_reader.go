package draft

import (
	"errors"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
)

const (
	maxEnum        = 300 // room for all countries or currencies
	maxSchemaDepth = 64  // of schemas within schemas, references included
	// Alternatives of alternatives multiply, so a small schema could take years.
	maxSchemaSteps = 3_000_000
)

var errIntricate = errors.New("the schemas have too many combinations of allOf, anyOf and oneOf: draft from calls instead")

// A schemaReader reads JSON Schemas of any dialect, and OpenAPI's. It skips a
// keyword that it does not know or that is malformed, which only widens a domain.
type schemaReader struct {
	// root is the document that references point into. Nothing else is ever read.
	root     jsontext.Value
	indexes  map[string]map[string]jsontext.Value // children, by their parent's pointer
	referred map[string]*domain
	depth    int
	steps    int
}

// open starts on another document. The steps count for all of them.
func (r *schemaReader) open(root jsontext.Value) {
	r.root, r.indexes, r.referred = root, map[string]map[string]jsontext.Value{}, map[string]*domain{}
}

func (r *schemaReader) spend(domains ...*domain) bool {
	for _, d := range domains {
		r.steps += 1 + len(d.properties) + len(d.values)
	}
	return r.err() == nil
}

func (r *schemaReader) err() error {
	if r.steps > maxSchemaSteps {
		return errIntricate
	}
	return nil
}

func (r *schemaReader) read(schema jsontext.Value) *domain {
	switch {
	case schema.Kind() == 'f':
		return &domain{}
	case schema.Kind() != '{':
		return anything
	case r.depth == maxSchemaDepth:
		return unreadDomain(tooDeep)
	}
	r.depth++
	defer func() { r.depth-- }()
	keywords := byName(schema)
	d := r.ownKeywords(keywords)
	for _, name := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if keywords[name].Kind() == '"' {
			d = r.both(d, r.follow(unquote(keywords[name])))
		}
	}
	for _, part := range children(keywords["allOf"]) {
		d = r.both(d, r.read(part))
	}
	d = r.both(r.both(d, r.alternatives(keywords["anyOf"])), r.alternatives(keywords["oneOf"]))
	d = r.both(d, r.conditional(keywords))
	if keywords["nullable"].Kind() == 't' { // OpenAPI 3.0
		d = r.either(d, &domain{types: nullType})
	}
	return d
}

func (r *schemaReader) alternatives(list jsontext.Value) (union *domain) {
	for _, schema := range children(list) {
		if union == nil {
			union = r.read(schema)
		} else {
			union = r.either(union, r.read(schema))
		}
	}
	return union
}

// conditional returns the names that a schema gives only under a condition. They get no limits.
func (r *schemaReader) conditional(keywords map[string]jsontext.Value) (named *domain) {
	schemas := []jsontext.Value{keywords["if"], keywords["then"], keywords["else"]}
	for _, name := range []string{"dependentSchemas", "dependencies"} {
		for _, schema := range children(keywords[name]) {
			schemas = append(schemas, schema)
		}
	}
	for _, schema := range schemas {
		if properties := r.read(schema).properties; len(properties) > 0 {
			more := &domain{types: anyType}
			for _, p := range properties {
				more.properties = append(more.properties, property{name: p.name, domain: anything})
			}
			named = r.both(named, more)
		}
	}
	return named
}

var (
	typesByName = map[string]jsonTypes{
		"null": nullType, "boolean": booleanType, "number": numberType, "integer": numberType,
		"string": stringType, "array": listType, "object": objectType,
	}
	typesByKind = map[jsontext.Kind]jsonTypes{
		'n': nullType, 't': booleanType, 'f': booleanType, '0': numberType, '"': stringType, '[': listType, '{': objectType,
	}
)

// ownKeywords reads all but the keywords that combine schemas. An exclusive
// bound counts as an inclusive one, since a grant has no other.
func (r *schemaReader) ownKeywords(keywords map[string]jsontext.Value) *domain {
	d := &domain{
		types:     typesOf(keywords["type"]),
		min:       tighter(boundOf(keywords["minimum"]), boundOf(keywords["exclusiveMinimum"]), decimal.Max),
		max:       tighter(boundOf(keywords["maximum"]), boundOf(keywords["exclusiveMaximum"]), decimal.Min),
		maxLength: lengthOf(keywords["maxLength"]), maxItems: lengthOf(keywords["maxItems"]),
		format: unquote(keywords["format"]), description: unquote(keywords["description"]), readOnly: keywords["readOnly"].Kind() == 't',
	}
	if only := keywords["const"]; only != nil {
		d.enumerate([]jsontext.Value{only})
	} else if keywords["enum"].Kind() == '[' {
		d.enumerate(itemsOf(keywords["enum"]))
	}
	if keywords["items"].Kind() == '{' && keywords["prefixItems"] == nil { // and so not a tuple
		d.items = r.read(keywords["items"])
	}
	for _, name := range []string{"unevaluatedProperties", "additionalProperties"} {
		if keywords[name].Kind() == 'f' {
			d.others = othersRefused
		} else if keywords[name] != nil {
			d.others = othersAllowed
		}
	}
	if len(byName(keywords["patternProperties"])) > 0 {
		d.others = othersAllowed
	}
	d.properties = r.properties(keywords["properties"], keywords["required"])
	return d
}

func (r *schemaReader) properties(schemas, required jsontext.Value) (all []property) {
	places := map[string]int{}
	named := func(name string) *property {
		if _, known := places[name]; !known {
			places[name], all = len(all), append(all, property{name: name, domain: anything})
		}
		return &all[places[name]]
	}
	for name, schema := range children(schemas) {
		named(name).domain = r.read(schema)
	}
	for _, name := range children(required) {
		if name.Kind() == '"' {
			named(unquote(name)).required = true
		}
	}
	return all
}

func typesOf(stated jsontext.Value) (types jsonTypes) {
	names := itemsOf(stated)
	if len(names) == 0 {
		names = append(names, stated)
	}
	for _, name := range names {
		t, known := typesByName[unquote(name)]
		if name.Kind() == 'n' { // YAML's [string, null]
			t = nullType
		} else if !known {
			return anyType
		}
		types |= t
	}
	return types
}

// enumerate narrows a domain that is still being made.
func (d *domain) enumerate(values []jsontext.Value) {
	var types jsonTypes
	listed, exact := []string{}, len(values) <= maxEnum
	for _, value := range values {
		t := typesByKind[value.Kind()]
		if d.is(stringType) && t&(numberType|booleanType) != 0 { // in YAML, someone forgot the quotes
			value, t = encode(string(value)), stringType
		}
		switch types |= t; t {
		case stringType:
			listed = append(listed, string(encode(unquote(value))))
		case booleanType:
			listed = append(listed, string(value))
		case numberType:
			if n := numberOf(value); n != nil {
				listed = append(listed, n.String())
			} else {
				exact = false
			}
		}
	}
	if d.allows(types) { // or else the schema contradicts itself, and its type counts
		if d.types &= types; exact {
			d.values = distinct(listed)
		}
	}
}

// numberOf returns nil for what is not a number that a grant can hold.
func numberOf(value jsontext.Value) *decimal.Decimal {
	const digits = 40
	if value.Kind() != '0' || len(value) > digits {
		return nil
	}
	n, err := decimal.NewFromString(string(value))
	if err != nil || n.Exponent() > digits || n.Exponent() < -digits {
		return nil
	}
	return &n
}

// boundOf leaves out the ends of a machine's range, which generators add and which limit nothing.
func boundOf(value jsontext.Value) *decimal.Decimal {
	if n := numberOf(value); n != nil && n.Abs().LessThan(decimal.NewFromInt(1<<53-1)) {
		return n
	}
	return nil
}

func lengthOf(value jsontext.Value) *decimal.Decimal {
	if n := numberOf(value); n != nil && n.IsInteger() && !n.IsNegative() && n.LessThan(decimal.NewFromInt(maxArgsBytes)) {
		return n
	}
	return nil
}

// follow reads what a reference points to, once.
func (r *schemaReader) follow(ref string) *domain {
	if r.referred[ref] == nil {
		r.referred[ref] = unreadDomain("its schema contains itself")
		if target := r.find(ref); target != nil {
			r.referred[ref] = r.read(target)
		} else {
			r.referred[ref] = unreadDomain("its $ref points to nothing in this document")
		}
	}
	return r.referred[ref]
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// find returns what a JSON Pointer in a fragment names, or nil.
func (r *schemaReader) find(ref string) jsontext.Value {
	tokens := strings.Split(ref, "/")
	if tokens[0] != "#" || len(tokens) > maxSchemaDepth {
		return nil
	}
	value, pointer := r.root, ""
	for _, token := range tokens[1:] {
		if decoded, err := url.PathUnescape(token); err == nil {
			token = decoded
		}
		if r.indexes[pointer] == nil {
			r.indexes[pointer] = byName(value)
		}
		value, pointer = r.indexes[pointer][pointerEscapes.Replace(token)], pointer+"/"+token
	}
	return value
}
