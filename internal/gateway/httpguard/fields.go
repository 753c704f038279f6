package httpguard

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

const maxFields = 1000

// fields is a query or a form, in the order sent.
type fields []field

type field struct {
	name, value string
	unread      bool // servers decode the value differently
}

// readFields reads a query or a form, which subject names.
func readFields(subject, encoded string, reads toolsfile.Reads) (p part) {
	spellings := []string{encoded}
	if strings.Contains(encoded, ";") && reads.QuerySemicolon != "text" {
		separated := strings.ReplaceAll(encoded, ";", "&")
		if spellings = []string{separated}; reads.QuerySemicolon == "" {
			p.doubts.add(subject+" has a semicolon", "query_semicolon: text or separator")
			spellings = []string{encoded, separated, withSemicolon.ReplaceAllString(encoded, "")} // Go drops such a field
		}
	}
	for _, spelling := range spellings {
		all, err := parseFields(spelling)
		if err != nil {
			p.doubts.add(subject+" "+err.Error(), "")
			p.readings = []reading{unread}
			return p
		}
		partly := slices.ContainsFunc(all, func(f field) bool { return f.unread })
		if partly {
			p.doubts.add(subject+" has a value that is not percent-encoded UTF-8", "")
		}
		p.readings = append(p.readings, reading{all.json(), partly})
	}
	return p
}

var withSemicolon = regexp.MustCompile(`[^&;]*;[^&]*`)

// parseFields fails if servers differ over the names. Its errors complete "the query …".
func parseFields(encoded string) (fields, error) {
	if strings.Count(encoded, "&") >= maxFields { // Express drops the rest, and counts empty ones
		return nil, fmt.Errorf("has over %d fields", maxFields)
	}
	var all fields
	for pair := range strings.SplitSeq(encoded, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, isText := decodeField(rawName)
		// Some parsers skip a leading question mark or byte order mark.
		if !isText || name == "" || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) ||
			rawName[0] == '?' || strings.HasPrefix(rawName, byteOrderMark) {
			return nil, errors.New("has a name that is empty, padded or not plain text")
		}
		value, isText := decodeField(rawValue)
		all = append(all, field{name, value, !isText})
	}
	return all, all.checkNames()
}

func decodeField(raw string) (text string, isText bool) {
	text, err := url.QueryUnescape(raw)
	return text, err == nil && utf8.ValidString(text) && !strings.Contains(raw, "\x00")
}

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

// checkNames finds a field that could replace another: a second spelling of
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

// json returns an object of strings, or nil. A repeated name becomes an array,
// which no limit on a single value accepts.
func (f fields) json() jsontext.Value {
	if len(f) == 0 {
		return nil
	}
	values := make(map[string]fields, len(f))
	for _, field := range f {
		values[field.name] = append(values[field.name], field)
	}
	object := []byte{'{'}
	for _, field := range f {
		switch list := values[field.name]; len(list) {
		case 0: // written already
		case 1:
			object = field.appendValue(appendName(object, field.name))
		default:
			object = append(appendName(object, field.name), '[')
			for _, item := range list {
				object = append(item.appendValue(object), ',')
			}
			object[len(object)-1] = ']'
		}
		delete(values, field.name)
	}
	return append(object, '}')
}

func (f field) appendValue(to []byte) []byte {
	if f.unread {
		return append(to, null...)
	}
	return appendString(to, f.value)
}
