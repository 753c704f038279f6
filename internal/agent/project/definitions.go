package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
)

const (
	maxDefinitionBytes = 1 << 20
	maxDefinitionDepth = 8
	// maxDefinitionFiles counts folders too, so that links cannot make a search endless.
	maxDefinitionFiles = 2000
)

// A definition is a type of sub-agent, as a Markdown file's front matter has it.
type definition struct {
	file, name string
	// inherits says that it has every tool that is not disallowed. The lists are in lower case.
	inherits          bool
	tools, disallowed []string
}

func (d definition) has(tools ...string) bool {
	return slices.ContainsFunc(tools, func(tool string) bool {
		return (d.inherits || slices.Contains(d.tools, tool)) && !slices.Contains(d.disallowed, tool)
	})
}

type definitions struct {
	all      []definition
	warnings []string
	seen     int
}

// search follows links, since people share definitions that way.
func (s *definitions) search(path string, depth int) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || depth > maxDefinitionDepth {
		return
	}
	if s.seen++; s.seen == maxDefinitionFiles+1 {
		s.warnings = append(s.warnings, fmt.Sprintf("the folders of sub-agents have over %d files; from %s on, their types get the default grant", maxDefinitionFiles, path))
	}
	switch {
	case err != nil || s.seen > maxDefinitionFiles:
	case info.IsDir():
		var files []os.DirEntry
		files, err = os.ReadDir(path)
		for _, file := range files {
			s.search(filepath.Join(path, file.Name()), depth+1)
		}
	case info.Mode().IsRegular() && strings.EqualFold(filepath.Ext(path), ".md"):
		var text []byte
		text, err = textfile.Read(path, maxDefinitionBytes)
		if d := parseDefinition(path, string(text)); d.name != "" {
			s.all = append(s.all, d)
		}
	}
	if err != nil {
		s.warnings = append(s.warnings, fmt.Sprintf("a sub-agent gets the default grant, since its definition cannot be read: %v", err))
	}
}

var (
	frontMatter = lazy.Regexp(`(?s)\A\s*---[ \t]*\n(.*?\n)---`)
	// A field goes on through lines that are indented, empty, comments or items.
	field    = lazy.Regexp(`(?m)^(name|tools|disallowedTools)[ \t]*:(.*\n(?:[-#\] \t].*\n|\n)*)`)
	comment  = lazy.Regexp(`(?m)(^|[ \t])#.*`)
	limits   = lazy.Regexp(`\([^)]*\)`) // as in Bash(git diff:*)
	toolName = lazy.Regexp(`\w[\w*-]*|\*`)
)

// parseDefinition reads only the fields that it needs. The host takes descriptions that are not YAML.
func parseDefinition(file, text string) definition {
	d := definition{file: file, inherits: true}
	front := frontMatter().FindStringSubmatch(text)
	if front == nil {
		return d
	}
	for _, f := range field().FindAllStringSubmatch(front[1], -1) {
		value := strings.TrimSpace(comment().ReplaceAllString(f[2], ""))
		tools := toolName().FindAllString(strings.ToLower(limits().ReplaceAllString(value, " ")), -1)
		switch f[1] {
		case "name":
			d.name = strings.Trim(value, `"'`)
		case "tools":
			d.tools, d.inherits = tools, slices.Contains(tools, "*")
		default:
			d.disallowed = tools
		}
	}
	return d
}
