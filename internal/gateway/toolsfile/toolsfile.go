// Package toolsfile reads the file of "mandat gateway --tools", in which the
// operator says what each tool is:
//
//	version: 1
//	reads: {escaped_slash: text}           # how an HTTP API reads a request
//	tools:
//	  close_ticket:
//	    route: POST /v1/tickets/{id}/close   # an HTTP API's
//	    definition: sha256:…                 # an MCP server's
//	    tier: write
//	    scope: [tickets:write]
//	    labels: [external_effect]
//	  agent_card:
//	    route: GET /.well-known/agent-card.json
//	    public: true                         # needs no token
//
// A mistake here would weaken a check, so anything unknown, empty or repeated
// is refused.
package toolsfile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/yamlfile"
	"github.com/mandat/mandat/verify"
)

const (
	version      = "1"
	maxNameBytes = 128
)

var definition = lazy.Regexp(`^sha256:[A-Za-z0-9_-]{43,64}$`)

// File is a parsed tools file. The zero File lists nothing.
type File struct {
	// Tools is keyed by name, without "VERIFIER/".
	Tools map[string]Tool
	Reads Reads
	// routes is sorted with the most specific first.
	routes []namedRoute
}

// Tool is what the file says of one tool. A zero field was not stated.
type Tool struct {
	Tier   grant.Tier     `json:"tier,omitzero" yaml:"tier,omitempty"`
	Scope  []string       `json:"scope,omitempty" yaml:"scope,omitempty,flow"`
	Labels []verify.Label `json:"labels,omitempty" yaml:"labels,omitempty,flow"`
	// Route is "METHOD /path".
	Route string `json:"route,omitzero" yaml:"route,omitempty"`
	// Public opens the route, which then has no parameters, to anybody.
	Public bool `json:"public,omitzero" yaml:"public,omitempty"`
	// Definition pins an MCP tool: "sha256:" and the hash of its definition.
	Definition string `json:"definition,omitzero" yaml:"definition,omitempty"`
	// OtherDefinitions are those that the server gives to clients with other capabilities.
	OtherDefinitions []string `json:"other_definitions,omitempty" yaml:"other_definitions,omitempty"`
}

// Admits reports whether the tool may have the definition with this hash.
func (t Tool) Admits(hash string) bool {
	return t.Definition == "" || t.Definition == hash || slices.Contains(t.OtherDefinitions, hash)
}

// Load reads the file at path.
func Load(path string) (File, error) {
	text, err := textfile.Read(path, yamlfile.MaxBytes)
	if err != nil {
		return File{}, fmt.Errorf("read the tools file: %w", err)
	}
	file, err := Parse(text)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// Parse reads YAML or JSON, in UTF-8 or UTF-16.
func Parse(data []byte) (File, error) {
	top, err := document(data)
	if err != nil {
		return File{}, err
	}
	// The version comes first, since a newer one may have other keys.
	if stated := member(top, "version"); stated != nil && stated.Value != version {
		return File{}, at(stated, "the version is %.20q, and this Mandat reads version %s", stated.Value, version)
	}
	file := File{Tools: map[string]Tool{}}
	err = eachMember(top, func(key, value *yaml.Node) error {
		switch key.Value {
		case "version":
			return nil
		case "reads":
			return eachMember(value, file.Reads.set)
		case "tools":
			return eachMember(value, file.add)
		}
		return at(key, "unknown key %.40q; the keys here are version, reads and tools", key.Value)
	})
	if err == nil && member(top, "tools") == nil && member(top, "reads") == nil {
		err = at(top, "the file has no \"tools\"")
	}
	if err == nil {
		err = file.sortRoutes()
	}
	if err != nil {
		return File{}, err
	}
	return file, nil
}

func (f *File) add(name, entry *yaml.Node) error {
	if !IsName(name.Value) {
		return at(name, "%.40q is not a tool's name: write one exact name, with no * and no space at its ends", name.Value)
	}
	var tool Tool
	err := eachMember(entry, func(key, value *yaml.Node) (err error) {
		switch key.Value {
		case "tier":
			if tool.Tier.UnmarshalText([]byte(text(value))) != nil || tool.Tier == 0 {
				return at(value, "the tier must be read, write or critical")
			}
		case "scope":
			tool.Scope, err = list[string](value, isScope, "a scope: ASCII with no space, quote or backslash")
		case "labels":
			tool.Labels, err = list[verify.Label](value, isLabel, "a label: "+strings.Join(api.Labels, ", "))
		case "definition":
			if tool.Definition = text(value); !definition().MatchString(tool.Definition) {
				return at(value, "the definition must be sha256: and a hash, as \"mandat gateway tools\" prints it")
			}
		case "other_definitions":
			tool.OtherDefinitions, err = list[string](value, definition().MatchString, "sha256: and a hash")
		case "route":
			tool.Route, err = f.addRoute(name.Value, value)
		case "public":
			if value.ShortTag() != "!!bool" || value.Decode(&tool.Public) != nil {
				return at(value, "public must be true or false")
			}
		default:
			return at(key, "unknown key %.40q; the keys here are route, public, tier, scope, labels, definition and other_definitions", key.Value)
		}
		return err
	})
	if err == nil && tool.OtherDefinitions != nil && tool.Definition == "" {
		err = at(name, "%s has other_definitions, which pin nothing without a definition", name.Value)
	}
	if err == nil && tool.Public {
		err = checkPublic(name, tool)
	}
	f.Tools[name.Value] = tool
	return err
}

func checkPublic(name *yaml.Node, tool Tool) error {
	switch {
	// A parameter would also match the API's other spellings of a guarded route.
	case tool.Route == "" || strings.Contains(tool.Route, "{"):
		return at(name, "%s is public, so it needs a route with an exact path and no {name}", name.Value)
	case tool.Tier != 0 || tool.Scope != nil || tool.Labels != nil:
		return at(name, "%s is public, so nothing would check its tier, scope or labels", name.Value)
	}
	return nil
}

// IsName reports whether the file can list a tool of this name.
func IsName(name string) bool {
	return len(name) <= maxNameBytes && name == strings.TrimSpace(name) && isWord(strings.ReplaceAll(name, " ", "")) && !strings.Contains(name, "*")
}

func isWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

func isScope(text string) bool {
	return isWord(text) && !strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r == '"' || r == '\\' })
}

func isLabel(text string) bool { return slices.Contains(api.Labels, text) }
