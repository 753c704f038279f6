package configfile

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/textfile"
)

// maxValueBytes has room for a private key or a service account's JSON.
const maxValueBytes = 64 << 10

// A Value is a header's or a variable's: text, {file: PATH} or {env: NAME}.
type Value struct {
	Text string `yaml:"-"`
	File string `yaml:"file,omitempty"`
	Env  string `yaml:"env,omitempty"`
	// Verbatim keeps a single word in Authorization from being sent as a bearer
	// token. Text is always sent as it is.
	Verbatim bool `yaml:"verbatim,omitempty"`
}

// reference is a Value without its methods.
type reference Value

// UnmarshalYAML never quotes the value, which may be a secret.
func (v *Value) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		v.Text = node.Value
		return nil
	}
	err := node.Decode((*reference)(v))
	known := true
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i].Value
		known = known && (key == "file" || key == "env" || key == "verbatim")
	}
	if err != nil || !known || (v.File == "") == (v.Env == "") {
		return fault(node, "expected text, {file: PATH} or {env: NAME}")
	}
	return nil
}

// MarshalYAML implements [yaml.Marshaler].
func (v Value) MarshalYAML() (any, error) {
	if v.IsText() {
		return v.Text, nil
	}
	var node yaml.Node
	err := node.Encode(reference(v))
	node.Style = yaml.FlowStyle
	return &node, err
}

// IsText reports whether the value is written in the configuration itself.
func (v Value) IsText() bool { return v.File == "" && v.Env == "" }

// Read returns the value: of a file, its text without the space around it.
func (v Value) Read() (string, error) {
	switch {
	case v.IsText():
		return v.Text, nil
	case v.Env != "":
		text, set := os.LookupEnv(v.Env)
		if !set {
			return "", fmt.Errorf("the gateway has no variable %.60q", v.Env)
		}
		return text, nil
	}
	data, err := textfile.Read(v.File, maxValueBytes)
	text := strings.TrimSpace(string(data))
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty", v.File)
	}
	return text, err
}

func valuesIn(folder string, values map[string]Value) map[string]Value {
	values = maps.Clone(values)
	for name, value := range values {
		value.File = join(folder, value.File)
		values[name] = value
	}
	return values
}
