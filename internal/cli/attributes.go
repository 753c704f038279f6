package cli

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
)

const attributeUsage = "a value that policy sees, as `NAME=VALUE`: a number, true, false or text; may be repeated"

// parseAttributes reads the flags that set and remove attributes. The authority checks the rest.
func parseAttributes(set, removed []string) (api.Attributes, error) {
	attributes := api.Attributes{}
	for _, name := range removed {
		attributes[strings.TrimSpace(name)] = jsontext.Value("null")
	}
	for _, pair := range set {
		name, text, found := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !found || attributes[name] != nil {
			return nil, usagef("--attribute %q: write each attribute once, as NAME=VALUE", pair)
		}
		var err error
		if attributes[name], err = attributeValue(name, strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	return attributes, nil
}

// attributeValue refuses what a script gives when its source has failed, and what
// looks like a number but would be taken for text.
func attributeValue(name, text string) (jsontext.Value, error) {
	_, notNumeric := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	switch lower := strings.ToLower(text); {
	case text == "" || text == "null":
		return nil, usagef("--attribute %q has no value", name).withHint("to remove one: mandat agent update LEAD --remove-attribute NAME")
	case lower == "true" || lower == "false":
		return jsontext.Value(lower), nil
	case jsontext.Value(text).IsValid():
		return jsontext.Value(text), nil
	case notNumeric == nil:
		return nil, usagef("--attribute %q: %q could be a number or text", name, text).
			withHint(`write a number as in 0.5 or 7, or put text in double quotes, as in 'code="007"'`)
	}
	return jsontext.AppendQuote(nil, text)
}
