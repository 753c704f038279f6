package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/draft/openapi"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

func (a *app) gatewayToolsCommand() *cobra.Command {
	var f schemaFlags
	cmd := &cobra.Command{
		Use:   "tools [flags] (--openapi FILE | --mcp URL | -- COMMAND…)",
		Short: "Draft the --tools file for an HTTP API or an MCP server",
		Long: "Print a --tools file. For an HTTP API it has a named route and a tier for each operation.\n" +
			"For an MCP server it has each tool's tier and the hash that pins its definition.\n" +
			"The tiers follow the methods, or the server's own claims: read them before you use the file.",
		Example: "  mandat gateway tools --openapi openapi.yaml > tools.yaml\n" +
			"  mandat gateway tools -- npx -y @modelcontextprotocol/server-filesystem /srv/app > tools.yaml\n" +
			"  mandat gateway tools --tools tools.yaml --mcp http://127.0.0.1:8000/mcp > tools.new.yaml",
		Args: commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) error {
			if f.command = command; f.sources() != 1 {
				return usagef("give exactly one server: --openapi FILE | --mcp URL | -- COMMAND…")
			}
			if err := f.check(); err != nil {
				return err
			}
			draft, err := a.draftTools(cmd.Context(), &f)
			if err != nil {
				return err
			}
			for _, note := range draft.Notes {
				a.notef("%s\n", note)
			}
			if a.json {
				return a.printJSON(draft)
			}
			return draft.WriteYAML(a.stdout)
		},
	}
	f.addTo(cmd, "keep the settings of `FILE`, and say what has changed")
	return cmd
}

func (a *app) draftTools(ctx context.Context, f *schemaFlags) (draft toolsfile.Draft, err error) {
	if f.openapi != "" {
		return fromOpenAPI(ctx, a, f, openapi.DraftTools)
	}
	err = a.askServer(ctx, f, func(ctx context.Context, up gateway.Upstream, earlier toolsfile.File) (err error) {
		draft, err = gateway.DraftTools(ctx, up, earlier)
		return err
	})
	return draft, err
}
