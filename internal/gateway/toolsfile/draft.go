package toolsfile

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/terminal"
)

// A Draft is a tools file for an operator to review. Its JSON is one too.
type Draft struct {
	Reads   Reads           `json:"reads,omitzero"`
	Tools   map[string]Tool `json:"tools"`
	Version int             `json:"version"`
	// Notes say what is new, changed or left out. They quote the server.
	Notes []string `json:"-"`
	// Head has the comment lines at the top, and Comments those above each tool.
	Head     []string            `json:"-"`
	Comments map[string][]string `json:"-"`
}

// WriteYAML writes the file, which is safe to show on a terminal: names and routes are printable.
func (d Draft) WriteYAML(w io.Writer) error {
	var tools yaml.Node
	if err := tools.Encode(d.Tools); err != nil {
		return err
	}
	for entry := range slices.Chunk(tools.Content, 2) {
		entry[0].HeadComment = comment(d.Comments[entry[0].Value])
	}
	if _, err := fmt.Fprintln(w, comment(d.Head)); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(struct {
		Version int        `yaml:"version"`
		Reads   Reads      `yaml:"reads,omitempty,flow"`
		Tools   *yaml.Node `yaml:"tools"`
	}{d.Version, d.Reads, &tools})
}

func comment(lines []string) string {
	var marked []string
	for _, line := range lines {
		marked = append(marked, strings.TrimSpace("# "+terminal.Line(line)))
	}
	return strings.Join(marked, "\n")
}
