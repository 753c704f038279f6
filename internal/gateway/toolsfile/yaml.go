package toolsfile

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// maxListed bounds a list, which aliases could otherwise repeat without limit.
const maxListed = 64

func at(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}

// document returns the top of the one YAML document in data.
func document(data []byte) (*yaml.Node, error) {
	var parsed yaml.Node
	if err := yamlfile.Decode(data, &parsed); err != nil {
		return nil, err
	}
	return parsed.Content[0], nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// text returns a scalar's text, and "" for anything else.
func text(n *yaml.Node) string {
	if n.Kind != yaml.ScalarNode || n.ShortTag() == "!!null" || n.Style&yaml.TaggedStyle != 0 {
		return ""
	}
	return n.Value
}

func member(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return resolve(n.Content[i+1])
		}
	}
	return nil
}

func eachMember(n *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode {
		return at(n, "expected a mapping: indent its keys with plain spaces, or write {} for an empty one")
	}
	for i := 0; i < len(n.Content); i += 2 {
		key := resolve(n.Content[i])
		if text(key) == "" || key.ShortTag() == "!!merge" {
			return at(key, "a key must be a name; YAML merge keys are not supported")
		}
		if err := visit(key, resolve(n.Content[i+1])); err != nil {
			return err
		}
	}
	return nil
}

func list[T ~string](n *yaml.Node, valid func(string) bool, what string) ([]T, error) {
	if one := text(n); one != "" && !strings.Contains(one, ",") { // as in a grant, one item needs no brackets
		n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}}
	}
	if n.Kind != yaml.SequenceNode || len(n.Content) > maxListed {
		return nil, at(n, "expected a list of at most %d, such as [a, b]", maxListed)
	}
	items := make([]T, len(n.Content))
	for i, item := range n.Content {
		if items[i] = T(text(resolve(item))); !valid(string(items[i])) {
			return nil, at(item, "%.40q is not %s", item.Value, what)
		}
	}
	return items, nil
}
