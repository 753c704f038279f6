package yamlfile

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is room for a policy's test whose arguments have the most levels that a call may.
	maxDepth = 100
	// maxKeys bounds a mapping, whose keys the library compares pair by pair.
	maxKeys = 50_000
	// maxExpandedBytes bounds a file with its aliases written out.
	maxExpandedBytes = 4 * MaxBytes
)

// A shape checks a document's tree before the library decodes it, which takes
// far more than the file's size for one that is deep or repeats itself.
type shape struct{ bytes int }

func (s *shape) check(n *yaml.Node, depth int) error {
	n = cmp.Or(n.Alias, n)
	s.bytes += len(n.Value) + 1
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: nested more than %d levels deep", n.Line, maxDepth)
	case s.bytes > maxExpandedBytes:
		return fmt.Errorf("with its aliases written out, the file is larger than %d bytes", maxExpandedBytes)
	// YAML takes a word processor's quotes for part of the text: a name in them would silently match nothing.
	case n.Style == 0 && strings.IndexAny(n.Value, "“”„‘’«") == 0:
		return fmt.Errorf("line %d: use plain quotes, not typographic ones", n.Line)
	case n.Kind == yaml.MappingNode:
		if err := checkKeys(n); err != nil {
			return err
		}
	}
	for _, child := range n.Content {
		if err := s.check(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys stops at the first repeated key. The library words an error for each pair of them.
func checkKeys(mapping *yaml.Node) error {
	if len(mapping.Content) > 2*maxKeys {
		return fmt.Errorf("line %d: a mapping has more than %d keys", mapping.Line, maxKeys)
	}
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := cmp.Or(mapping.Content[i].Alias, mapping.Content[i])
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: the key %.40q is repeated; it is already defined at line %d", mapping.Content[i].Line, key.Value, first)
		}
		lines[key.Value] = mapping.Content[i].Line
	}
	return nil
}
