package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

func (a *app) auditShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Say who did something, for whom and why, and who approved or refused it",
		Long: "Say what the record has under an id: a decision's, a request's, a plan's, a standing approval's,\n" +
			"a delegation's or stop_N. For an entry without one, give its index, which lists show in the id's place.",
		Example: "  mandat audit show DECISION",
		Args:    exactly("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return tell(cmd.Context(), a, event.Explain, event.Reference{ID: args[0]}, func(x event.Explanation) {
				a.printAccounts(strings.TrimSpace(args[0]), x)
			})
		},
	}
}

func (a *app) printAccounts(id string, x event.Explanation) {
	told, listed := x.Parts(id)
	for i, e := range told {
		if i > 0 {
			a.printf("\n")
		}
		account := x.Account(e)
		a.printf("%s\n", account.Headline)
		facts := []string{"  " + string(e.Kind), strings.TrimPrefix(fmt.Sprintf("%s, entry %d", e.ID, e.Index), ", ")}
		for _, f := range account.Facts {
			if f.Ref != "" && !strings.Contains(f.Text, f.Ref) {
				f.Text += " [" + f.Ref + "]"
			}
			facts = append(facts, "  "+f.Label, f.Text)
		}
		a.printFacts(facts...)
	}
	for i, list := range listed {
		if i+len(told) > 0 {
			a.printf("\n")
		}
		a.printf("%s:\n", list.Title)
		a.printRows(list.Entries)
	}
	if x.MoreEntries {
		a.notef("warning: the record has more entries on this than are shown; \"mandat audit export\" has them all\n")
	}
	if x.MoreCalls {
		a.notef("for earlier calls: mandat audit list --about %s\n", id)
	}
}

// inspectEntry prints what the record has on a decision, a mandate or a stop.
func (a *app) inspectEntry(ctx context.Context, id string) error {
	found, err := ask(ctx, a, event.Explain, event.Reference{ID: id})
	if err != nil {
		return err
	}
	if len(found.Entries) == 0 {
		return failf("the authority's answer has no entry")
	}
	result := struct {
		event.Explanation
		StopWith string `json:"stop_with,omitzero"`
	}{Explanation: found}
	var caller *api.Delegation
	if d := found.Entries[0].Event.Decision; d != nil {
		result.StopWith = "mandat revoke " + terminal.Word(d.Delegation)
		if caller, err = a.callerAbove(ctx, found.Inspection); err != nil {
			return err
		}
	}
	return a.report(result, func() {
		a.printAccounts(id, found)
		if found.Inspection != nil {
			a.printf("\n")
			a.printInspection(*found.Inspection)
		}
		switch {
		case result.StopWith == "":
		case caller != nil:
			a.printf("\nThis was an onward call for %s. To stop that agent, and the tools that act for it:\n  mandat revoke %s\n",
				terminal.Word(caller.Name), terminal.Word(caller.Agent))
		case found.Inspection != nil && len(found.Chain) > 0 && found.Chain[len(found.Chain)-1].State != api.Live:
			a.printf("\nThis delegation can no longer act. To stop its agent's others too:\n  mandat revoke %s\n", terminal.Word(found.Entries[0].Agent))
		default:
			a.printf("\nTo stop this delegation and all below it:\n  %s\n", result.StopWith)
		}
	})
}

// callerAbove returns the agent's delegation above the onward hops that end a chain,
// or nil if it ends in none. Their keys are verifiers', which act for other callers too.
func (a *app) callerAbove(ctx context.Context, found *api.Inspection) (caller *api.Delegation, err error) {
	if found == nil {
		return nil, nil
	}
	for i := len(found.Chain) - 1; i > 0; i-- {
		made, err := ask(ctx, a, event.Explain, event.Reference{ID: found.Chain[i].ID})
		if err != nil && !api.NotFound.Is(err) { // retention may have just removed it
			return nil, err
		}
		if !slices.ContainsFunc(made.Entries, func(e event.Entry) bool { return e.Event.Delegation != nil && e.Event.Delegation.Onward != "" }) {
			break
		}
		caller = &found.Chain[i-1]
	}
	return caller, nil
}
