package draft

import (
	"bytes"
	"iter"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/terminal"
)

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// children yields an object's members, or a list's items with empty names, as
// parts of value. It stops where value is not JSON.
func children(value jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		d := decoders.Get().(*jsontext.Decoder)
		defer decoders.Put(d)
		d.Reset(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
		next := func() jsontext.Value {
			raw, _ := d.ReadValue() // empty at the end
			return value[int(d.InputOffset())-len(raw) : d.InputOffset()]
		}
		open, err := d.ReadToken()
		for kind := open.Kind(); err == nil && (kind == '{' || kind == '['); {
			name := ""
			if kind == '{' {
				name = unquote(next())
			}
			if child := next(); len(child) == 0 || !yield(name, child) {
				return
			}
		}
	}
}

// unquote returns a JSON string's text.
func unquote(value jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, value) // what is malformed is replaced
	return string(text)
}

// encode takes strings, integers, JSON values, and lists and maps of those.
func encode(value any) jsontext.Value {
	data, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true)) // if empty, no grant will parse
	return data
}

func list(items []jsontext.Value) jsontext.Value {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = string(item)
	}
	return jsontext.Value("[" + strings.Join(parts, ", ") + "]")
}

func escapeJSON(value jsontext.Value) []byte { return terminal.EscapeJSON(value, unicode.IsPrint) }

// byName returns an object's members, or a list's items by their index.
func byName(value jsontext.Value) map[string]jsontext.Value {
	all := map[string]jsontext.Value{}
	for name, child := range children(value) {
		if value.Kind() == '[' {
			name = strconv.Itoa(len(all))
		}
		all[name] = child
	}
	return all
}

func itemsOf(list jsontext.Value) (items []jsontext.Value) {
	for _, item := range children(list) {
		items = append(items, item)
	}
	return items
}
