package httpguard

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/lazy"
)

const (
	maxFields = 1000
	// maxRespelledBytes bounds the readings of a form besides its first.
	maxRespelledBytes = 1 << 20
)

// fields is a query or a form, in the order sent.
type fields []field

type field struct {
	name, value string
	unread      bool // servers decode the value differently
}

// readFields reads a query or a form, which subject names.
func readFields(subject, encoded string, reads toolsfile.Reads) (p part) {
	for spelling := range p.respell(subject, encoded, reads) {
		all, err := parseFields(spelling)
		if err == nil && len(p.readings)*len(encoded) > maxRespelledBytes {
			err = errors.New("is too long to judge each reading")
		}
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

// respell yields a spelling for each way in which servers split fields, and notes the doubts.
func (p *part) respell(subject, encoded string, reads toolsfile.Reads) iter.Seq[string] {
	return func(yield func(string) bool) {
		spellings := []string{encoded}
		if strings.Contains(encoded, ";") && reads.QuerySemicolon != "text" {
			separated := strings.ReplaceAll(encoded, ";", "&")
			if spellings = []string{separated}; reads.QuerySemicolon == "" {
				p.doubts.add(subject+" has a semicolon", "query_semicolon: text or separator")
				spellings = []string{encoded, separated, withSemicolon().ReplaceAllString(encoded, "")} // Go drops such a field
			}
		}
		for _, spelling := range spellings {
			if !yield(spelling) {
				return
			}
			if reads.FieldNames == "standard" {
				continue
			}
			for _, n := range namings {
				if other := respellFields(spelling, n.respell); other != spelling {
					if p.doubts.add(subject+" "+n.cause, "field_names: standard"); !yield(other) {
						return
					}
				}
			}
		}
	}
}

func respellFields(encoded string, respell func(pair string) string) string {
	if !strings.ContainsAny(encoded, "%]") {
		return encoded
	}
	pairs := strings.Split(encoded, "&")
	for i, pair := range pairs {
		pairs[i] = respell(pair)
	}
	return strings.Join(pairs, "&")
}

var withSemicolon = lazy.Regexp(`[^&;]*;[^&]*`)

// namings are other ways to find a field's name. Each writes a field anew, so that the usual way finds the same.
var namings = []struct {
	cause   string
	respell func(pair string) string
}{
	{`has "]=" in a value, where Express ends the name`, func(pair string) string {
		end := strings.Index(closingBracket.Replace(pair), "]=")
		if end < 0 {
			return pair
		}
		return strings.ReplaceAll(pair[:end], "=", "%3D") + pair[end:]
	}},
	{"has a name with a needless escape, so that nginx does not find it", func(pair string) string {
		name, _, _ := strings.Cut(pair, "=")
		if needlessEscape().MatchString(name) {
			return ""
		}
		return pair
	}},
}

var (
	closingBracket = strings.NewReplacer("%5D=", "..]=", "%5d=", "..]=") // of the same length
	needlessEscape = lazy.Regexp(`(?i)%(2[DE]|3\d|[46][1-9A-F]|[57][\dA]|5F)`)
)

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
