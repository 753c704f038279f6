package httpguard

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const maxFields = 1000

// fields is a query or a form, in the order sent.
type fields []field

type field struct {
	name, value string
	bare        bool // sent without "="
}

// parseFields reads a query or a form. Its errors complete "the query …".
func parseFields(encoded string) (fields, error) {
	if strings.Contains(encoded, ";") {
		return nil, errors.New("has a semicolon, which some servers read as &; write it as %3B")
	}
	var all fields
	for pair := range strings.SplitSeq(encoded, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, hasValue := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		switch {
		case len(all) == maxFields:
			return nil, fmt.Errorf("has over %d fields", maxFields)
		case nameErr != nil || valueErr != nil || !utf8.ValidString(name) || !utf8.ValidString(value):
			return nil, errors.New("is not percent-encoded UTF-8")
		case name == "" || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
			return nil, errors.New("has a name that is empty, padded or not plain text")
		case overridesMethod(name):
			return nil, errMethodField
		}
		all = append(all, field{name, value, !hasValue})
	}
	return all, all.checkNames()
}

var errMethodField = errors.New("has a field that could change the method")

// fold maps the names that some server reads as one: PHP, for one, turns dots
// and spaces into underscores.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r == ' ' {
			return '_'
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// stem returns the name that a[x], a[] and [a] all stand for.
func stem(name string) string {
	name = strings.TrimLeft(name, "[]")
	return name[:strings.IndexAny(name+"[", "[]")]
}

func overridesMethod(name string) bool {
	name = fold(stem(name))
	return name == "_method" || name == "x-http-method-override" || name == "$httpmethod"
}

// checkNames refuses a field that could replace another: a second spelling of
// its name, or name[key] beside name.
func (f fields) checkNames() error {
	if len(f) < 2 {
		return nil
	}
	spelling := make(map[string]string, len(f))
	for _, field := range f {
		if other, seen := spelling[fold(field.name)]; seen && other != field.name {
			return fmt.Errorf("spells the name %.40q in two ways", other)
		}
		spelling[fold(field.name)] = field.name
	}
	for name := range spelling {
		if base := stem(name); base != name && spelling[base] != "" {
			return fmt.Errorf("has %.40q both with and without brackets", spelling[base])
		}
	}
	return nil
}

// encode escapes all that could be read as anything but text.
func (f fields) encode() string {
	pairs := make([]string, len(f))
	for i, field := range f {
		if pairs[i] = url.QueryEscape(field.name); !field.bare {
			pairs[i] += "=" + url.QueryEscape(field.value)
		}
	}
	return strings.ReplaceAll(strings.Join(pairs, "&"), "+", "%20")
}

// json returns an object of strings, or nil. A repeated name becomes an array,
// which no limit on a single value accepts.
func (f fields) json() jsontext.Value {
	if len(f) == 0 {
		return nil
	}
	values := make(map[string][]string, len(f))
	for _, field := range f {
		values[field.name] = append(values[field.name], field.value)
	}
	object := []byte{'{'}
	for _, field := range f {
		switch list := values[field.name]; len(list) {
		case 0: // written already
		case 1:
			object = appendString(appendName(object, field.name), list[0])
		default:
			object = append(appendName(object, field.name), '[')
			for _, value := range list {
				object = append(appendString(object, value), ',')
			}
			object[len(object)-1] = ']'
		}
		delete(values, field.name)
	}
	return append(object, '}')
}
