package gateway

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// A Draft is a tools file for an operator to review. Its JSON is one too.
type Draft struct {
	Tools   map[string]toolsfile.Tool `json:"tools"`
	Version int                       `json:"version"`
	// Notes say what is new, changed or skipped. They quote the server.
	Notes []string `json:"-"`

	descriptions map[string]string
}

// DraftTools pins each tool that an MCP server lists. It keeps what an earlier
// file, if there is one, says of them.
func DraftTools(ctx context.Context, up Upstream, earlier toolsfile.File) (Draft, error) {
	config, stop := up.reachMCP(slog.New(slog.DiscardHandler)) // a failure here is returned
	defer stop()
	listed, err := mcpguard.ListTools(ctx, config.Server)
	if err != nil {
		return Draft{}, fmt.Errorf("list the server's tools: %w", err)
	}
	// A tool that is gone keeps its entry, so that it cannot come back unpinned.
	d := Draft{Version: 1, Tools: map[string]toolsfile.Tool{}, descriptions: map[string]string{}}
	for name, tool := range earlier.Tools {
		tool.Route = "" // an MCP server has none
		d.Tools[name] = tool
	}
	for _, definition := range listed {
		name, hash := definition.Text("name"), mcpguard.Hash(definition)
		tool, known := d.Tools[name]
		switch {
		case !canList(name):
			d.Notes = append(d.Notes, fmt.Sprintf("skipped %q: no grant or tools file can name it", terminal.Shorten(name, 80)))
			continue
		case !known && earlier.Tools != nil:
			d.Notes = append(d.Notes, "new: "+name)
		case tool.Definition != "" && tool.Definition != hash:
			d.Notes = append(d.Notes, fmt.Sprintf("changed: %s is now %s", name, definition.Value()))
		}
		tool.Tier, tool.Definition = cmp.Or(tool.Tier, mcpguard.TierOf(definition)), hash
		d.Tools[name], d.descriptions[name] = tool, definition.Text("description")
	}
	return d, nil
}

func canList(name string) bool {
	_, err := toolsfile.Parse(mcpwire.JSON(map[string]any{"version": 1, "tools": map[string]struct{}{name: {}}}))
	return err == nil && !mcpguard.IsReserved(name)
}

// YAML returns the file's text, which is safe to show on a terminal.
func (d Draft) YAML() string {
	lines := []string{
		"# A new entry's tier is the server's own claim: check it. A tool is denied",
		"# when its definition no longer has the hash given here.",
		"version: 1",
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(d.Tools)) {
		tool := d.Tools[name]
		if words := strings.Fields(d.descriptions[name]); len(words) > 0 {
			entries = append(entries, "# "+terminal.Line(terminal.Shorten(strings.Join(words, " "), 96)))
		}
		var fields []string
		for _, field := range [][2]string{
			{"tier", tool.Tier.String()}, {"scope", yamlList(tool.Scope)}, {"labels", yamlList(tool.Labels)}, {"definition", tool.Definition},
		} {
			if field[1] != "" {
				fields = append(fields, field[0]+": "+field[1])
			}
		}
		entries = append(entries, yamlMapping(yamlWord(name), fields)...)
	}
	return strings.Join(append(lines, yamlMapping("tools", entries)...), "\n") + "\n"
}

func yamlMapping(key string, members []string) []string {
	if len(members) == 0 {
		return []string{key + ": {}"}
	}
	lines := []string{key + ":"}
	for _, member := range members {
		lines = append(lines, "  "+member)
	}
	return lines
}

// yamlWord quotes any word that YAML might read as something else.
func yamlWord(word string) string {
	odd := func(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }
	if strings.ContainsFunc(word, odd) || strings.EqualFold(word, "null") {
		return strconv.Quote(word)
	}
	return word
}

func yamlList[T ~string](words []T) string {
	if len(words) == 0 {
		return ""
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = yamlWord(string(word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
