package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// draftedTool is an entry of the tools file, which may be JSON too.
type draftedTool struct {
	Tier       grant.Tier `json:"tier,omitzero"`
	Scope      []string   `json:"scope,omitempty"`
	Labels     []string   `json:"labels,omitempty"`
	Definition string     `json:"definition,omitzero"`

	description string
}

func (g *gateway) toolsCommand() *cobra.Command {
	m := &mcpMode{maxProcesses: 1}
	cmd := &cobra.Command{
		Use:   "tools [flags] (--mcp URL | -- COMMAND…)",
		Short: "Draft the --tools file for an MCP server",
		Long: "Print a --tools file with each tool's tier and the hash that pins its definition.\n" +
			"The tiers are the server's own claims: read them before you use the file.",
		Example: "  mandat gateway tools -- npx -y @modelcontextprotocol/server-filesystem /srv/app > tools.yaml\n" +
			"  mandat gateway tools --tools tools.yaml --mcp http://127.0.0.1:8000/mcp > tools.new.yaml",
		Args: commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) error { return g.draftTools(cmd.Context(), m, command) },
	}
	m.addServerFlags(cmd)
	cmd.Flags().StringVar(&g.toolsFile, "tools", "", "keep the tiers, scopes and labels of `FILE`, and say what has changed")
	cmd.Flags().StringVar(&g.secretFile, "upstream-secret-file", "", "send the server the secret in `FILE`")
	cmd.Flags().StringVar(&g.secretHeader, "upstream-secret-header", "Authorization", "the header for that secret, by `NAME`")
	return cmd
}

func (g *gateway) draftTools(ctx context.Context, m *mcpMode, command []string) error {
	if err := g.load(ctx); err != nil {
		return err
	}
	g.log = slog.New(slog.DiscardHandler) // a failure here is the command's own error
	config, stop, err := m.server(g, command)
	if err != nil {
		return err
	}
	defer stop()
	listed, err := mcpguard.ListTools(ctx, config.Server)
	if err != nil {
		return fmt.Errorf("list the server's tools: %w", err)
	}
	// A tool that is gone keeps its entry, so that it cannot come back unpinned.
	draft := map[string]draftedTool{}
	for name, tool := range g.tools.Tools {
		draft[name] = draftedTool{Tier: tool.Tier, Scope: tool.Scope, Labels: tool.Labels, Definition: tool.Definition}
	}
	for _, definition := range listed {
		name := definition.Text("name")
		if !canList(name) {
			g.notef("skipped %s: no grant or tools file can name it\n", strconv.Quote(terminal.Shorten(name, 80)))
			continue
		}
		tool, known := draft[name]
		switch hash := mcpguard.Hash(definition); {
		case !known && g.toolsFile != "":
			g.notef("new: %s\n", name)
		case tool.Definition != "" && tool.Definition != hash:
			g.notef("changed: %s is now %s\n", name, string(definition.Value()))
		}
		tool.Tier = cmp.Or(tool.Tier, mcpguard.TierOf(definition))
		tool.Definition, tool.description = mcpguard.Hash(definition), definition.Text("description")
		draft[name] = tool
	}
	return g.report(map[string]any{"version": 1, "tools": draft}, func() { g.printDraft(draft) })
}

func canList(name string) bool {
	_, err := toolsfile.Parse(mcpwire.JSON(map[string]any{"version": 1, "tools": map[string]struct{}{name: {}}}))
	return err == nil && !mcpguard.IsReserved(name)
}

func (g *gateway) printDraft(draft map[string]draftedTool) {
	g.printf("# A new entry's tier is the server's own claim: check it. A tool is denied\n# when its definition no longer has the hash given here.\n")
	if g.printf("version: 1\ntools:"); len(draft) == 0 {
		g.printf(" {}")
	}
	g.printf("\n")
	for _, name := range slices.Sorted(maps.Keys(draft)) {
		tool := draft[name]
		if words := strings.Fields(tool.description); len(words) > 0 {
			g.printf("  # %s\n", terminal.Shorten(strings.Join(words, " "), 96))
		}
		if g.printf("  %s:", yamlWord(name)); tool.Tier == 0 && tool.Definition == "" && len(tool.Scope)+len(tool.Labels) == 0 {
			g.printf(" {}")
		}
		g.printf("\n")
		for _, field := range [][2]string{
			{"tier", tool.Tier.String()}, {"scope", yamlList(tool.Scope)}, {"labels", yamlList(tool.Labels)}, {"definition", tool.Definition},
		} {
			if field[1] != "" {
				g.printf("    %s: %s\n", field[0], field[1])
			}
		}
	}
}

// yamlWord quotes any word that YAML might read as something else.
func yamlWord(word string) string {
	odd := func(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }
	if strings.ContainsFunc(word, odd) || strings.EqualFold(word, "null") {
		return strconv.Quote(word)
	}
	return word
}

func yamlList(words []string) string {
	if len(words) == 0 {
		return ""
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = yamlWord(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
