package yamlfile

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/textfile"
)

// Grant is a grant written inside a larger file.
type Grant struct{ grant.Request }

// UnmarshalYAML hands the node's own text to package grant, so that numbers
// stay exact.
func (g *Grant) UnmarshalYAML(node *yaml.Node) error {
	text, err := yaml.Marshal(node)
	if err == nil {
		g.Request, err = grant.Parse(text)
	}
	if e, ok := errors.AsType[*grant.Error](err); ok {
		message := (&grant.Error{Field: e.Field, Message: e.Message}).Error()
		if e.Hint != "" {
			message += " (" + e.Hint + ")"
		}
		return fmt.Errorf("the grant at line %d: %s", node.Line, message)
	}
	return err
}

// ReadGrant reads a grant that has a file to itself.
func ReadGrant(path string) (grant.Request, error) {
	text, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return grant.Request{}, err
	}
	request, err := grant.Parse(text)
	if err != nil {
		return request, fmt.Errorf("%s: %w", path, err)
	}
	return request, nil
}
