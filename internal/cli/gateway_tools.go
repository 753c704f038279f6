package cli

import (
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway"
)

func (a *app) gatewayToolsCommand() *cobra.Command {
	f := upstreamFlags{Upstream: gateway.Upstream{MaxProcesses: 1}}
	cmd := &cobra.Command{
		Use:   "tools [flags] (--mcp URL | -- COMMAND…)",
		Short: "Draft the --tools file for an MCP server",
		Long: "Print a --tools file with each tool's tier and the hash that pins its definition.\n" +
			"The tiers are the server's own claims: read them before you use the file.",
		Example: "  mandat gateway tools -- npx -y @modelcontextprotocol/server-filesystem /srv/app > tools.yaml\n" +
			"  mandat gateway tools --tools tools.yaml --mcp http://127.0.0.1:8000/mcp > tools.new.yaml",
		Args: commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) error {
			upstream, earlier, err := f.read(cmd.Context(), a, command)
			if err != nil {
				return err
			}
			draft, err := gateway.DraftTools(cmd.Context(), upstream, earlier)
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
	f.addTo(cmd, "server", "keep the tiers, scopes and labels of `FILE`, and say what has changed")
	return cmd
}
