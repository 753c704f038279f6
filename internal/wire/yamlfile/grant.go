package yamlfile

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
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
	return explained("the grant", node, err)
}

// ReadApprovers reads a list of approvers as a grant has it. It is nil if the key was left out.
func ReadApprovers(node *yaml.Node) (grant.Approvers, error) {
	if node.IsZero() {
		return nil, nil
	}
	value, err := plain(cmp.Or(node.Alias, node))
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var g grant.Grant
	request, err := grant.Parse(fmt.Appendf(nil, `{"tools":{"any/tool":{"approvers":%s}}}`, text))
	if e, ok := errors.AsType[*grant.Error](err); ok {
		e.Field = "" // its path is made up
	} else if err == nil {
		g, err = request.Ceiling()
	}
	return g.Approvers("any/tool"), explained("approvers", node, err)
}

// explained gives an error of package grant its hint, and its line in the larger file.
func explained(what string, node *yaml.Node, err error) error {
	if e, ok := errors.AsType[*grant.Error](err); ok {
		message := (&grant.Error{Field: e.Field, Message: e.Message}).Error()
		if e.Hint != "" {
			message += " (" + e.Hint + ")"
		}
		return fmt.Errorf("%s at line %d: %s", what, node.Line, message)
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
