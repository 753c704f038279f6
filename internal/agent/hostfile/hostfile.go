// Package hostfile reads and edits the file in which an MCP host lists its
// servers. It changes an entry's way to its server, and no other byte.
//
// Any value in an entry may be a secret, so no error quotes one.
package hostfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/textfile"
)

// maxBytes has room for the history that Claude Code keeps beside its servers.
const maxBytes = 16 << 20

// A File is a host's file, as it was when it was read.
type File struct {
	Path string
	// Project is the folder that the file serves. It is empty if that is any folder.
	Project string
	Entries []Entry

	doc *jsondoc.Document
}

// An Entry is one server. Its methods return changed copies.
type Entry struct {
	// ID tells it from the file's other entries, which in another list may have its Name.
	ID, Name string
	// Text is its value as it is written.
	Text string

	node    jsondoc.Node
	project string
	syntax  syntax
}

// A syntax is the variables that a host fills in.
type syntax struct {
	editor bool // ${env:NAME}, ${workspaceFolder} and the like
	braced bool // ${NAME} and ${NAME:-default}
	bare   bool // $NAME
}

// hostOf knows a host by where its file lies. One that it does not know serves its own folder.
func hostOf(path string) (project string, s syntax) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch folder := filepath.Base(dir); {
	case name == "claude_desktop_config.json":
		return "", syntax{}
	case name == ".claude.json":
		return "", syntax{braced: true}
	case name == ".mcp.json":
		return dir, syntax{braced: true}
	case name == "mcp_config.json", name == "cline_mcp_settings.json", folder == "User":
		return "", syntax{editor: true, braced: true}
	case folder == ".gemini":
		s = syntax{braced: true, bare: true}
	case folder == ".cursor", folder == ".vscode", folder == ".roo":
		s = syntax{editor: true, braced: true}
	default:
		return dir, syntax{editor: true, braced: true}
	}
	if home, _ := os.UserHomeDir(); filepath.Dir(dir) == filepath.Clean(home) {
		return "", s
	}
	return filepath.Dir(dir), s
}

// Read reads the file at an absolute path.
func Read(path string) (*File, error) {
	data, err := textfile.ReadRaw(path, maxBytes)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path}
	if f.doc, err = jsondoc.ParseWithComments(data); err == nil && bytes.IndexByte(data, 0) >= 0 {
		err = errors.New("it is UTF-16, which hosts do not read; save it as UTF-8")
	}
	if err != nil {
		return nil, fmt.Errorf("%s was left as it is: %w", path, err)
	}
	var s syntax
	f.Project, s = hostOf(path)
	list := func(project string, from jsondoc.Node, keys ...string) {
		servers, found := f.doc.Find(from, keys...)
		if !found || f.doc.Value(servers).Kind() != '{' {
			return
		}
		for _, n := range f.doc.Children(servers) {
			id := strings.Join(slices.Concat([]string{from.Name}, keys, []string{n.Name}), "/")
			f.Entries = append(f.Entries, Entry{ID: id, Name: n.Name, Text: f.doc.Text(n), node: n, project: project, syntax: s})
		}
	}
	for _, keys := range [][]string{{"mcpServers"}, {"servers"}, {"mcp", "servers"}} {
		list(f.Project, f.doc.Root(), keys...)
	}
	if projects, found := f.doc.Find(f.doc.Root(), "projects"); found { // Claude Code's
		for _, project := range f.doc.Children(projects) {
			list(project.Name, project, "mcpServers")
		}
	}
	return f, nil
}

// IsCurrent reports whether the file still has the entries that were read. One that cannot be read has none.
func (f *File) IsCurrent() bool {
	now, err := Read(f.Path)
	if err != nil {
		now = &File{}
	}
	return slices.EqualFunc(f.Entries, now.Entries, func(was, is Entry) bool { return was.ID == is.ID && was.Text == is.Text })
}

// Write gives the file these versions of its entries. It reads the file again,
// since a host that is running may have saved it meanwhile.
func (f *File) Write(changed []Entry) error {
	now, err := Read(f.Path)
	if err != nil {
		return err
	}
	texts := map[jsondoc.Node]string{}
	for _, e := range changed {
		was, is := f.entry(e.ID), now.entry(e.ID)
		if was.Text != is.Text {
			return fmt.Errorf("%s was left as it is: its entry %q has just been changed; run this again", f.Path, e.Name)
		}
		texts[is.node] = e.Text
	}
	now.doc.Replace(texts)
	if err := wholefile.Rewrite(f.Path, now.doc.String()); err != nil {
		return fmt.Errorf("%s cannot be replaced: %w", filepath.Base(f.Path), err)
	}
	return nil
}

func (f *File) entry(id string) Entry {
	if i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.ID == id }); i >= 0 {
		return f.Entries[i]
	}
	return Entry{}
}
