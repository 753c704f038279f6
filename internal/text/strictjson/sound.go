package strictjson

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// How far the objects in doubtful JSON are searched for the members that are sound.
const maxSearchedDepth, maxSearchedMembers = 4, 1000

// Sound returns a value that passes [Check]. A null stands in the place of what
// two parsers could read differently, such as an object with HTTP_PROXY and http_proxy.
func Sound(value []byte) []byte { return sound(value, maxSearchedDepth) }

func sound(value []byte, depth int) []byte {
	null := []byte("null")
	if Check(value) == nil {
		return value
	}
	if depth == 0 || jsontext.Value(value).Kind() != '{' || !jsontext.Value(value).IsValid(Lenient) {
		return null
	}
	object, count := []byte{'{'}, 0
	for name, member := range Members(value) {
		if count++; count > maxSearchedMembers {
			return null
		}
		object = append(append(append(append(object, name...), ':'), sound(member, depth-1)...), ',')
	}
	if object[len(object)-1] = '}'; Check(object) != nil {
		return null
	}
	return object
}

// Lenient reads all that is well-formed.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Members yields the names, still in JSON, and the values of a well-formed object.
// Of any other value it yields nothing.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(object), Lenient)
		if first, _ := decoder.ReadToken(); first.Kind() != '{' {
			return
		}
		for decoder.PeekKind() == '"' {
			name, _ := next(decoder, object)
			if value, err := next(decoder, object); err != nil || !yield(name, value) {
				return
			}
		}
	}
}

// Values splits a sequence of at most limit well-formed values. It returns nil for anything else.
func Values(data []byte, limit int) (values [][]byte) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), Lenient)
	for len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")) > 0 {
		value, err := next(decoder, data)
		if err != nil || len(values) == limit {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// next returns the next value as a part of data, which the decoder reads.
func next(decoder *jsontext.Decoder, data []byte) ([]byte, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return data[end-len(value) : end], err
}
