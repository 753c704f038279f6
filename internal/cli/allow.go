package cli

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/wire/journal"
)

func (a *app) allowCommand() *cobra.Command {
	var given whySource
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
	flags.StringVar(&given.calls, "calls", "", "the journal, in `FILE` (default: the hook's)")
	return cmd
}

// allowed is what allow reports.
type allowed struct {
	Decision string   `json:"decision,omitzero"`
	Tool     string   `json:"tool"`
	Adds     []string `json:"adds"`
	Changes  []edit   `json:"changes"`
	Applied  bool     `json:"applied"`
	Notes    []string `json:"notes,omitempty"`
}

func (a *app) allow(ctx context.Context, e *explanation, dryRun, yes bool) error {
	before := a.preface()
	before.printCall(e)
	result := allowed{e.Decision, e.Tool, e.Adds, e.edits, false, e.Notes}
	switch {
	case !e.source.isSetUp():
		return failf("no grant that init has set up decided this call").withHint("run this in the agent's project; for another grant, \"mandat why --grant FILE\" shows the change")
	case e.passes || e.Verdict == journal.Allowed:
		return a.report(result, func() {
			a.printNotes(e)
			a.printf("\nThere is nothing to add.\n")
		})
	case e.edits == nil:
		before.printNotes(e)
		return refusef("nothing was changed")
	}
	for _, change := range e.edits {
		before.printf("\n")
		before.printDiff("In "+change.File, change.Diff)
	}
	before.printAdds("The agent can then, without asking:", e)
	before.printNotes(e)
	before.printf("\n")
	regrants := e.edits[0].File == e.source.grant
	if regrants && e.source.project != nil {
		before.printf("Applying it ends the sub-agents that are running.\n")
	}
	if dryRun {
		return a.report(result, func() { a.printf("Dry run: nothing was changed.\n") })
	}
	if err := a.consent(ctx, yes, "run: mandat allow --yes "+e.Decision); err != nil {
		return err
	}
	if err := a.applyEdits(ctx, e); err != nil {
		return err
	}
	result.Applied = true
	return a.report(result, func() {
		if regrants {
			a.printf("Applied. The agent has the new grant from its next call.\n")
		} else {
			a.printf("Saved. Sub-agents of that type have it from their next start.\n")
		}
	})
}

// applyEdits leaves a file that has changed since its difference was shown.
func (a *app) applyEdits(ctx context.Context, e *explanation) error {
	if !stat.Exists(e.source.credential()) {
		return failf("the grant has no lead now").withHint("run %q first", e.source.apply)
	}
	for _, change := range e.edits {
		now, err := os.ReadFile(change.File)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !bytes.Equal(now, change.before) {
			return failf("%s has changed meanwhile, and was left as it is", change.File).withHint("run this again")
		}
	}
	p := e.source.project
	if p == nil {
		return a.applyServersGrant(ctx, e.source, e.edits[0])
	}
	grants, err := p.Grants()
	if err != nil {
		return err
	}
	for _, change := range e.edits {
		name, _ := filepath.Rel(p.Profile, change.File) // it is one of the profile's
		grants[filepath.ToSlash(name)] = string(change.after)
	}
	s, err := a.applyPlan(ctx, p, project.Plan{Grants: grants}, false)
	a.warn(s.Warnings)
	return err
}

func (s whySource) credential() string {
	if s.project != nil {
		return s.project.Credential()
	}
	credential, _ := s.servers.Lead()
	return credential
}

// applyServersGrant regrants the lead of "init mcp". After a failure the file has its old text.
func (a *app) applyServersGrant(ctx context.Context, s whySource, change edit) error {
	credential, name := s.servers.Lead()
	authority, err := a.authorityFor(ctx)
	if err != nil {
		return err
	}
	if err = wholefile.Rewrite(change.File, string(change.after)); err != nil {
		return err
	}
	if _, _, err = authority.EnrolLead(ctx, credential, name, change.File); err != nil {
		return errors.Join(err, wholefile.Rewrite(change.File, string(change.before)))
	}
	return nil
}
