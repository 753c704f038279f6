package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) mcpInitCommand() *cobra.Command {
	var o mcpinit.Options
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "mcp FILE",
		Short: "Put the servers in an MCP host's file behind a gateway",
		Long: "Enrol each server in a host's mcpServers file, pin its tools, draft a grant, move its\n" +
			"secrets to the data folder, start a gateway and point the host at it. Run it again to\n" +
			"apply an edited grant, and to take in new servers.",
		Example: "  mandat init mcp .mcp.json --dry-run\n  mandat init mcp ~/.cursor/mcp.json",
		Args:    exactly("FILE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := mcpinit.CheckListen(o.Listen); err != nil && cmd.Flags().Changed("listen") {
				return usagef("--listen: %v", err)
			}
			if o.Undo && (o.Repin || o.Listen != "" || o.Skip != nil) {
				return usagef("--undo goes with none of --repin, --listen and --skip")
			}
			if o.Access, err = a.access(); err != nil {
				return err
			}
			o.File, o.CA = args[0], a.ca
			return a.initMCP(cmd.Context(), o, dryRun, yes)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "only show what would change; start no server")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask first")
	flags.BoolVar(&o.Undo, "undo", false, "give the file its own entries back, and stop the lead and the gateway")
	flags.BoolVar(&o.Repin, "repin", false, "accept the tools that have changed, and grant the new ones")
	flags.StringArrayVar(&o.Skip, "skip", nil, "leave the server `NAME` unguarded, in later runs too; repeat it for more, or give \"\" for none")
	flags.StringVar(&o.Listen, "listen", "", "have the gateway listen on the loopback `ADDR` (default: a free port, then the same)")
	return cmd
}

func (a *app) initMCP(ctx context.Context, o mcpinit.Options, dryRun, yes bool) error {
	s, err := mcpinit.Open(ctx, o)
	if err != nil {
		return err
	}
	shown := 0
	showWarnings := func() {
		a.warn(s.Warnings[shown:]...)
		shown = len(s.Warnings)
	}
	defer showWarnings()
	if s.DryRun = dryRun; dryRun {
		return a.report(s.Report, func() {
			a.printMCPPlan(s.Report, o.Undo)
			a.printf("Dry run: nothing was changed or started.\n")
		})
	}
	before := a.preface()
	before.printMCPPlan(s.Report, o.Undo)
	showWarnings()
	if !yes && slices.ContainsFunc(s.Servers, isChanged) && !a.agrees(ctx) {
		return failf("nothing was changed")
	}
	if o.Undo {
		if err := s.Undo(ctx); err != nil {
			return err
		}
		return a.report(s.Report, func() { a.printMCPUndone(s.Report) })
	}
	defer a.noteIfSlow("waiting for the servers; one that downloads itself may take minutes")()
	if err = s.Apply(ctx); errors.Is(err, mcpinit.ErrNoServer) {
		before.printMCPServers(s.Servers)
	}
	if err != nil {
		return err
	}
	return a.report(s.Report, func() { a.printMCPSetUp(s.Report) })
}

func isChanged(server *mcpinit.Server) bool { return server.Changed }

func (a *app) printMCPPlan(r mcpinit.Report, undo bool) {
	a.printf("In %s:\n", r.File)
	var rows [][]string
	for _, server := range r.Servers {
		what := "stays as it is"
		switch {
		case server.Changed && !server.Guarded:
			what = "gets its own entry back, with its secrets"
		case server.Changed && len(server.Moved) > 0:
			what = "will run mandat connect in place of " + server.Runs + "; moves out " + strings.Join(server.Moved, ", ")
		case server.Changed:
			what = "will run mandat connect in place of " + server.Runs
		case server.Guarded:
			what = "stays guarded"
		case !undo:
			what = "stays as it is, NOT GUARDED: " + server.Reason
		}
		rows = append(rows, []string{"  " + server.Name, what})
	}
	a.table(rows)
	if !undo && slices.ContainsFunc(r.Servers, isChanged) {
		a.printf("Each is started now, to pin its tools and draft a grant. What moves out goes to %s.\n", r.Profile)
		a.printf("An authority and a gateway will run in the background.\n")
	}
	if r.Hooks {
		a.printf("Claude Code's hooks are installed, so the servers' tools go in their grant, %s.\n", r.Grant)
	}
	a.printf("\n")
}

func (a *app) printMCPServers(servers []*mcpinit.Server) {
	var rows [][]string
	for _, server := range servers {
		what := "NOT GUARDED: " + server.Reason
		if server.Guarded {
			what = "guarded as " + server.Verifier
		}
		if server.Guarded && server.Tools > 0 {
			what += ", with " + wording.Count(server.Tools, "tool")
		}
		rows = append(rows, []string{"  " + server.Name, what})
	}
	a.table(rows)
}

func (a *app) printMCPSetUp(r mcpinit.Report) {
	a.printf("The gateway runs at %s, as process %d.\n", r.Gateway, r.GatewayPID)
	a.printMCPServers(r.Servers)
	if r.PID != 0 {
		a.printf("Started the authority at %s in the background, as process %d.\n", r.Authority, r.PID)
	}
	if r.Applied {
		a.printf("Applied the changed grant. An open host gets it with its next call.\n")
	}
	a.printf("\n")
	again := mcpinit.Command(r.File)
	var rows [][]string
	if slices.ContainsFunc(r.Servers, isChanged) {
		rows = append(rows, []string{"Now", "restart the host"})
	}
	a.table(append(rows, [][]string{
		{"The grant", r.Grant},
		{"To narrow it", "delete tools, add limits where it says OPEN, then: " + again},
		{"To draft one from real calls", "mandat grant draft --calls " + terminal.Word(r.Journal)},
		{"To see the record", "mandat audit list; after a denial: mandat why"},
		{"To stop all calls at once", "mandat revoke " + r.Lead},
		{"If something fails", "mandat doctor"},
		{"To undo this", again + " --undo"},
	}...))
}

func (a *app) printMCPUndone(r mcpinit.Report) {
	if !slices.ContainsFunc(r.Servers, isChanged) && r.Authority == "" {
		a.printf("There was nothing to undo.\n")
		return
	}
	a.printf("The file has its own entries back: restart the host. The gateway is stopped, and its keys are withdrawn.\n")
	a.printf("The grant, the pins and the journal stay in %s.\nThe authority is left running, since others may use it.\n", r.Profile)
}
