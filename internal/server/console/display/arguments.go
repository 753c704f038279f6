package display

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const maxIndentGrowth = 5

// Argument is one member of a call's arguments: a string as the tool will read
// it, and anything else as JSON.
type Argument struct {
	Name, Value string
	IsString    bool
}

// Hides lets tabs pass: they are spelled out too, but too common to warn of.
func (a Argument) Hides() bool {
	return strings.ContainsFunc(a.Name+a.Value, func(r rune) bool { return r != '\t' && isHidden(r) })
}

// Arguments lists a call's arguments in their order.
func Arguments(args []byte) (all []Argument, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	d := jsontext.NewDecoder(bytes.NewReader(args))
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return []Argument{{Value: string(args)}}, err // as a call that names no tool may have
	}
	for d.PeekKind() != '}' {
		name, err := d.ReadToken()
		if err != nil {
			return nil, err
		}
		next := Argument{Name: name.String(), IsString: d.PeekKind() == '"'}
		value, err := d.ReadValue()
		if err == nil && next.IsString {
			value, err = jsontext.AppendUnquote(nil, value)
		} else if err == nil {
			value, err = indented(value)
		}
		if err != nil {
			return nil, err
		}
		next.Value = string(value)
		all = append(all, next)
	}
	return all, nil
}

// indented leaves a value compact if deep nesting would make it many times longer.
func indented(value []byte) ([]byte, error) {
	text, err := jsontext.AppendFormat(nil, value, jsontext.WithIndent("  "))
	if len(text) > maxIndentGrowth*len(value) {
		return value, err
	}
	return text, err
}
