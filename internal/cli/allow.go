package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/setup/why"
	"github.com/mandat/mandat/internal/wire/journal"
)

func (a *app) allowCommand() *cobra.Command {
	var given why.Source
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "allow [DECISION]",
		Short: "Add a kind of call to the project's grant, after showing the difference",
		Long: "Let calls of the same kind as one that was denied or left to you pass unasked: by default the\n" +
			"latest. It shows the call and the difference, asks, and applies the grant as init does. It\n" +
			"never lifts what guards secrets or the hooks. Run it in a terminal of your own.",
		Example: "  mandat allow\n  mandat allow dec_06haoi1dsb4i2h9t0cr7non6rc --dry-run",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if yes && !dryRun && len(args) == 0 {
				return usagef("--yes needs the DECISION that \"mandat why\" names, since the agent may have made another call by now")
			}
			e, err := a.why(cmd.Context(), args, given)
			if err != nil {
				return err
			}
			return a.allow(cmd.Context(), e, dryRun, yes)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "only show what would change")
	flags.BoolVarP(&yes, "yes", "y", false, "with a DECISION, do not ask first")
	flags.StringVar(&given.Calls, "calls", "", "the journal, in `FILE` (default: the hook's)")
	return cmd
}

// allowed is what allow reports.
type allowed struct {
	Decision string     `json:"decision,omitzero"`
	Tool     string     `json:"tool"`
	Adds     []string   `json:"adds"`
	Changes  []why.Edit `json:"changes"`
	Applied  bool       `json:"applied"`
	Notes    []string   `json:"notes,omitempty"`
}

func (a *app) allow(ctx context.Context, e *why.Explanation, dryRun, yes bool) error {
	before := a.preface()
	before.printCall(e)
	result := allowed{e.Decision, e.Tool, e.Adds, e.Edits, false, e.Notes}
	switch {
	case !e.Source.IsSetUp():
		return failf("no grant that init has set up decided this call").withHint("run this in the agent's project; for another grant, \"mandat why --grant FILE\" shows the change")
	case e.Passes || e.Verdict == journal.Allowed:
		return a.report(result, func() {
			a.printNotes(e)
			a.printf("\nThere is nothing to add.\n")
		})
	case e.Edits == nil:
		before.printNotes(e)
		return refusef("nothing was changed")
	}
	for _, change := range e.Edits {
		before.printf("\n")
		before.printDiff("In "+change.File, change.Diff)
	}
	before.printAdds("The agent can then, without asking:", e)
	before.printNotes(e)
	before.printf("\n")
	if e.EndsSubagents() {
		before.printf("Applying it ends the sub-agents that are running.\n")
	}
	if dryRun {
		return a.report(result, func() { a.printf("Dry run: nothing was changed.\n") })
	}
	if err := a.consent(ctx, yes, "run: "+strings.Replace(e.Command, "allow", "allow --yes", 1)); err != nil {
		return err
	}
	access, err := a.access()
	if err != nil {
		return err
	}
	s, err := e.Apply(ctx, access)
	if err != nil {
		return a.noteStart(s, err)
	}
	a.warn(s.Warnings...)
	result.Applied = true
	return a.report(result, func() {
		if e.Regrants() {
			a.printf("Applied. The agent has the new grant from its next call.\n")
		} else {
			a.printf("Saved. Sub-agents of that type have it from their next start.\n")
		}
	})
}
