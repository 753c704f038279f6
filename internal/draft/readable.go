package draft

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
)

// Readable returns a grant's JSON as the YAML that a person would write.
func Readable(data []byte) string {
	var document yaml.Node
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := yaml.Unmarshal(escapeJSON(data), &document)
	if err == nil {
		relax(&document)
		spellDurations(document.Content[0])
		err = encoder.Encode(&document)
	}
	if err != nil {
		return string(escapeJSON(data)) // JSON is YAML too
	}
	return text.String()
}

// spellDurations turns a grant's seconds into 8h or 1m30s.
func spellDurations(fields *yaml.Node) {
	for i := 0; i+1 < len(fields.Content); i += 2 {
		key, value := fields.Content[i].Value, fields.Content[i+1]
		if key == "tools" {
			for _, entry := range value.Content {
				spellDurations(entry)
			}
		}
		if d, err := time.ParseDuration(value.Value + "s"); err == nil && (key == "ttl" || key == "period" || key == "onward_ttl") {
			value.SetString(strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String()))
		}
	}
}

var needsNoQuotes = lazy.Regexp(`^[A-Za-z/][A-Za-z0-9_./-]*\*?$`)

// relax drops needless quotes, and the braces of mappings that hold others.
func relax(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && needsNoQuotes().MatchString(n.Value) {
		n.Style = 0
	}
	for _, child := range n.Content {
		if n.Kind == yaml.MappingNode && child.Kind == yaml.MappingNode {
			n.Style = 0
		}
		if relax(child); n.Kind == yaml.DocumentNode {
			child.Style = 0
		}
	}
}
