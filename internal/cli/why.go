package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/mcpinit"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/journal"
)

// A whySource is a journal, and the grant's file if it is known.
type whySource struct {
	calls, grant string
	// apply is the command that puts a changed grant to use, if it is known.
	apply string
}

func (a *app) whyCommand() *cobra.Command {
	var given whySource
	cmd := &cobra.Command{
		Use:   "why [DECISION]",
		Short: "Explain a denial, and show the smallest change that would allow the call",
		Long: "Explain a decision in a journal, by default the latest denial: the call, the value, the\n" +
			"grant's line and the smallest change that would allow it. In a coding agent's project it\n" +
			"finds the journal and the grant itself. A DECISION that no journal holds is looked up in the record.",
		Example: "  mandat why\n  mandat why dec_06haoi1dsb4i2h9t0cr7non6rc --calls calls.jsonl --grant lead.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id := api.Bare(strings.Join(args, ""))
			switch {
			case len(args) > 0 && id == "":
				return usagef("DECISION is empty")
			case given.calls == "-" && given.grant == "-":
				return errStdinTwice
			}
			e, err := a.why(cmd.Context(), id, a.whySources(given))
			if err != nil {
				return err
			}
			return a.report(e, func() { a.printExplanation(e) })
		},
	}
	cmd.Flags().StringVar(&given.calls, "calls", "", "the journal, in `FILE` (default: the hook's)")
	cmd.Flags().StringVar(&given.grant, "grant", "", "the grant to point into and change, in `FILE` (default: the project's)")
	return cmd
}

// whySources fills in what the flags leave out from the project, where each host
// has a hook, and from what "init mcp" has set up.
func (a *app) whySources(given whySource) (sources []whySource) {
	var hooks, gateways []whySource
	if data, err := a.dataDir(); err == nil {
		for _, p := range project.Around(data) {
			hooks = append(hooks, whySource{project.HookJournal(p.Profile), p.Grant(), "mandat init " + p.Host.Name})
		}
		for _, p := range mcpinit.Profiles(data) {
			source := whySource{p.Journal(), p.Grant(), initMCPLine(p.File)}
			info, err := os.Stat(source.calls)
			switch {
			case isSameFile(given.calls, source.calls):
				hooks = []whySource{source}
			case err != nil || info.Size() == 0:
			case hooks == nil || slices.ContainsFunc(hooks, func(hook whySource) bool { return hook.grant == source.grant }):
				gateways = append(gateways, source)
			}
		}
	}
	if hooks == nil {
		hooks = []whySource{{calls: project.HookJournal("")}}
	}
	if given.calls != "" { // a journal that the hook was told to keep elsewhere, or another's
		hooks, gateways = hooks[:1], nil
		hooks[0].calls = given.calls
	}
	for _, s := range append(hooks, gateways...) {
		if given.grant != "" {
			s.grant, s.apply = given.grant, ""
		}
		if _, err := os.Stat(s.calls); err == nil || given.calls != "" {
			sources = append(sources, s)
		}
	}
	return sources
}

func (a *app) why(ctx context.Context, id string, sources []whySource) (*explanation, error) {
	var latest *explanation
	var searched []string
	for _, s := range sources {
		e, err := a.whyIn(ctx, id, s)
		if err != nil && (id == "" || !errors.Is(err, journal.ErrNoCalls)) {
			return nil, err
		}
		if e != nil && (latest == nil || e.Time.After(latest.Time)) {
			latest = e
		}
		searched = append(searched, fileName(s.calls))
	}
	switch {
	case latest != nil:
		return latest, nil
	case id != "":
		return a.whyOnRecord(ctx, id, searched)
	case searched == nil:
		return nil, failf("no journal was found").withHint("give --calls FILE, or run this in a project whose hook has decided a call")
	}
	return nil, failf("no call in %s was denied", strings.Join(searched, " or ")).withHint("name a DECISION, or try the calls on another grant with \"mandat grant check\"")
}

// whyIn returns nil if the journal does not hold the decision, or any denial.
func (a *app) whyIn(ctx context.Context, id string, s whySource) (*explanation, error) {
	var files grantFiles
	if s.grant != "" {
		var err error
		if files, err = a.readGrantFiles(ctx, []string{s.grant}); err != nil {
			return nil, err
		}
	}
	var e *explanation
	for call, err := range a.readCalls(ctx, &callFile{path: s.calls, omitted: true}) {
		if err != nil {
			return nil, err
		}
		if (id != "" && strings.EqualFold(call.Decision, id)) || (id == "" && isDenied(call, files)) {
			e = &explanation{Call: call}
		}
	}
	if e == nil {
		return nil, nil
	}
	if s.apply != "" && !strings.HasPrefix(e.Tool, "host/") && !slices.Contains(files.last().Audience(), strings.Split(e.Tool, "/")[0]) {
		files, s.apply = nil, "" // the call is not the project's
	}
	e.complete(files, s.apply)
	return e, nil
}

// isDenied asks the grant about a call that has no verdict.
func isDenied(call journal.Call, files grantFiles) bool {
	if call.Verdict != "" || call.Omitted != "" || files == nil {
		return call.Verdict == journal.Denied
	}
	_, err := try(files.last(), call.GrantCall())
	return err != nil
}

// whyOnRecord says what the authority knows of a decision, which is no value.
func (a *app) whyOnRecord(ctx context.Context, id string, searched []string) (*explanation, error) {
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
	return explainRecorded(found, missing), nil
}
