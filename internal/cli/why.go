package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/setup/why"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/journal"
)

func (a *app) whyCommand() *cobra.Command {
	var given why.Source
	cmd := &cobra.Command{
		Use:   "why [DECISION]",
		Short: "Explain a prompt or a denial, and say what would allow the call",
		Long: "Explain a decision in a journal, by default the latest call that was denied or left to a\n" +
			"person: what kept it from passing, the grant's line and the change that would allow it. In a\n" +
			"coding agent's project it finds the journal and the grant itself. A DECISION that no journal\n" +
			"holds is looked up in the record.",
		Example: "  mandat why\n  mandat why dec_06haoi1dsb4i2h9t0cr7non6rc --calls calls.jsonl --grant lead.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			e, err := a.why(cmd.Context(), args, given)
			if err != nil {
				return err
			}
			return a.report(e, func() { a.printExplanation(e) })
		},
	}
	cmd.Flags().StringVar(&given.Calls, "calls", "", "the journal, in `FILE` (default: the hook's)")
	cmd.Flags().StringVar(&given.Grant, "grant", "", "the grant to point into and change, in `FILE` (default: the project's)")
	return cmd
}

func (a *app) why(ctx context.Context, args []string, given why.Source) (*why.Explanation, error) {
	id := api.Bare(strings.Join(args, ""))
	switch {
	case len(args) > 0 && id == "":
		return nil, usagef("DECISION is empty")
	case given.Calls == "-" && given.Grant == "-":
		return nil, errStdinTwice
	}
	var latest *why.Explanation
	var searched []string
	data, _ := a.dataDir() // without one, init has set nothing up
	for _, s := range why.Sources(data, given) {
		e, err := a.whyIn(ctx, id, s)
		if err != nil && (id == "" || !errors.Is(err, journal.ErrNoCalls)) {
			return nil, err
		}
		if e != nil && (latest == nil || e.Time.After(latest.Time)) {
			latest = e
		}
		searched = append(searched, fileName(s.Calls))
	}
	switch {
	case latest != nil:
		if latest.Edits != nil && latest.Source.IsSetUp() {
			latest.Command = a.allowLine(latest.Decision, given.Calls)
		}
		return latest, nil
	case id != "":
		return a.whyOnRecord(ctx, id, searched)
	case searched == nil:
		return nil, failf("no journal was found").withHint("give --calls FILE, or run this in a project whose hook has decided a call")
	}
	return nil, failf("no call in %s was denied or left to a person", strings.Join(searched, " or ")).withHint("name a DECISION, or try the calls on another grant with \"mandat grant check\"")
}

func (a *app) whyIn(ctx context.Context, id string, s why.Source) (_ *why.Explanation, err error) {
	var files trial.Files
	if s.Grant != "" {
		if files, err = a.readGrantFiles(ctx, []string{s.Grant}); err != nil {
			return nil, err
		}
	}
	return why.Find(ctx, a.readCalls(ctx, &callFile{path: s.Calls, omitted: true}), id, s, files)
}

// allowLine names the decision, since the agent may have made a newer call by the time that it is typed.
func (a *app) allowLine(decision, calls string) string {
	line := "mandat allow"
	if api.DecisionID.Matches(decision) {
		line += " " + decision
	}
	if calls != "" {
		line += " --calls " + terminal.Word(calls)
	}
	if a.data != "" && a.data != os.Getenv("MANDAT_DATA") {
		line += " --data " + terminal.Word(a.data)
	}
	return line
}

// whyOnRecord says what the authority knows of a decision, which is no value.
func (a *app) whyOnRecord(ctx context.Context, id string, searched []string) (*why.Explanation, error) {
	missing := "no journal was found"
	if searched != nil {
		missing = fmt.Sprintf("%s holds no decision %.40q", strings.Join(searched, " or "), id)
	}
	found, err := event.Explanation{}, errors.New("that is not a decision's whole id, which starts with "+string(api.DecisionID))
	if api.DecisionID.Matches(id) {
		found, err = ask(ctx, a, event.Explain, event.Reference{ID: id})
	}
	if err == nil && (len(found.Entries) == 0 || found.Entries[len(found.Entries)-1].Event.Decision == nil) {
		err = errors.New("its answer has no decision")
	}
	if err != nil {
		return nil, failf("%s, and the record does not tell: %v", missing, err).withHint("give the journal that has it with --calls FILE")
	}
	return why.FromRecord(found, missing), nil
}
