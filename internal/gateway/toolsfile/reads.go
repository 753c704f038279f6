package toolsfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Reads says how an HTTP API reads what servers differ over. Where a field is
// empty, the gateway must reckon with every way.
type Reads struct {
	// EscapedSlash is about %2F in a path: "text" or "separator".
	EscapedSlash string `json:"escaped_slash,omitzero" yaml:"escaped_slash,omitempty"`
	// Semicolon is about a path: "text", or "parameter" if the rest of its segment does not count.
	Semicolon string `json:"semicolon,omitzero" yaml:"semicolon,omitempty"`
	// QuerySemicolon is about a query or a form: "text" or "separator".
	QuerySemicolon string `json:"query_semicolon,omitzero" yaml:"query_semicolon,omitempty"`
	// FieldNames is "standard" if a name in a query or a form ends at the first = and is decoded.
	FieldNames string `json:"field_names,omitzero" yaml:"field_names,omitempty"`
	// DoubleSlash is "kept" or "merged".
	DoubleSlash string `json:"double_slash,omitzero" yaml:"double_slash,omitempty"`
	// Backslash is "text" or "separator".
	Backslash string `json:"backslash,omitzero" yaml:"backslash,omitempty"`
	// Decoded is how often a path's escapes are: "once" or "twice".
	Decoded string `json:"decoded,omitzero" yaml:"decoded,omitempty"`
	// Body is "json" whatever its Content-Type says, or "labelled" if that decides.
	Body string `json:"body,omitzero" yaml:"body,omitempty"`
}

func (r *Reads) set(key, value *yaml.Node) error {
	choose := func(field *string, choices ...string) error {
		if *field = text(value); !slices.Contains(choices, *field) {
			return at(value, "%s must be %s", key.Value, strings.Join(choices, " or "))
		}
		return nil
	}
	switch key.Value {
	case "escaped_slash":
		return choose(&r.EscapedSlash, "text", "separator")
	case "semicolon":
		return choose(&r.Semicolon, "text", "parameter")
	case "query_semicolon":
		return choose(&r.QuerySemicolon, "text", "separator")
	case "field_names":
		return choose(&r.FieldNames, "standard")
	case "double_slash":
		return choose(&r.DoubleSlash, "kept", "merged")
	case "backslash":
		return choose(&r.Backslash, "text", "separator")
	case "decoded":
		return choose(&r.Decoded, "once", "twice")
	case "body":
		return choose(&r.Body, "json", "labelled")
	}
	return at(key, "unknown key %.40q; the keys here are escaped_slash, semicolon, query_semicolon, field_names, double_slash, backslash, decoded and body", key.Value)
}
