package mcpwire

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// Object is a JSON object whose members keep their bytes, so that numbers and
// large strings pass through unchanged. It is replaced, never changed.
type Object map[string]jsontext.Value

var errNotObject = errors.New("not one JSON object")

// ParseObject returns the members of data, which it does not copy. It reads what
// JavaScript servers write, such as half a surrogate pair.
func ParseObject(data []byte) (Object, error) {
	decoder := strictjson.Open(data, strictjson.Lenient)
	defer decoder.Close()
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errNotObject
	}
	o := Object{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, errNotObject
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, errNotObject
		}
		end := int(decoder.InputOffset())
		if o[name] = data[end-len(value) : end : end]; len(o) > strictjson.MaxMembers {
			return nil, strictjson.ErrTooWide
		}
	}
	_, _ = decoder.ReadToken() // the brace that was peeked at
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errNotObject
	}
	return o, nil
}

// JSON encodes a value that is known to be encodable.
func JSON(v any) jsontext.Value {
	data, err := json.Marshal(v, strictjson.Lenient, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// Text returns the string that v holds, or "".
func Text(v jsontext.Value) string {
	if v.Kind() != '"' {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, v) // invalid UTF-8 is replaced
	return string(text)
}

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string { return Text(o[name]) }

// Object returns a member that is an object, or nil.
func (o Object) Object(name string) Object {
	if o[name].Kind() != '{' {
		return nil
	}
	member, _ := ParseObject(o[name])
	return member
}

// List returns the items of a member that is an array, or nil.
func (o Object) List(name string) []jsontext.Value {
	var items []jsontext.Value
	if o[name].Kind() != '[' || json.Unmarshal(o[name], &items, strictjson.Lenient) != nil {
		return nil
	}
	return items
}

// With returns a copy with a member set, or removed if value is nil.
func (o Object) With(name string, value jsontext.Value) Object {
	changed := make(Object, len(o)+1)
	maps.Copy(changed, o)
	if changed[name] = value; value == nil {
		delete(changed, name)
	}
	return changed
}

// Value encodes the object.
func (o Object) Value() jsontext.Value {
	size := 2
	for name, value := range o {
		size += len(name) + len(value) + len(`"":,`)
	}
	data := append(make([]byte, 0, size), '{')
	for i, name := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			data = append(data, ',')
		}
		data, _ = jsontext.AppendQuote(data, name) // invalid UTF-8 is replaced
		data = append(append(data, ':'), o[name]...)
	}
	return append(data, '}')
}
