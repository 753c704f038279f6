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
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/journal"
)

// A whySource is a journal, and the grant's file if it is known.
type whySource struct {
	calls, grant string
	// apply is the command that puts a changed grant to use, if it is known.
	apply string
	// One of these is set if init has set the grant up, so that allow can apply it.
	project *project.Project
	servers *mcpinit.Profile
}

func (s whySource) isSetUp() bool { return s.project != nil || s.servers != nil }

func (a *app) whyCommand() *cobra.Command {
	var given whySource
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
			hooks = append(hooks, whySource{calls: project.HookJournal(p.Profile), grant: p.Grant(), apply: "mandat init " + p.Host.Name, project: p})
		}
		for _, p := range mcpinit.Profiles(data) {
			source := whySource{calls: p.Journal(), grant: p.Grant(), apply: initMCPLine(p.File), servers: p}
			info, err := os.Stat(source.calls)
			switch {
			case stat.IsSame(given.calls, source.calls):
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
			s = whySource{calls: s.calls, grant: given.grant}
		}
		if stat.Exists(s.calls) || given.calls != "" {
			sources = append(sources, s)
		}
	}
	return sources
}

func (a *app) why(ctx context.Context, args []string, given whySource) (*explanation, error) {
	id := api.Bare(strings.Join(args, ""))
	switch {
	case len(args) > 0 && id == "":
		return nil, usagef("DECISION is empty")
	case given.calls == "-" && given.grant == "-":
		return nil, errStdinTwice
	}
	var latest *explanation
	var searched []string
	for _, s := range a.whySources(given) {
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
		if latest.edits != nil && latest.source.isSetUp() {
			latest.Command = a.allowLine(latest.Decision, given.calls)
		}
		return latest, nil
	case id != "":
		return a.whyOnRecord(ctx, id, searched)
	case searched == nil:
		return nil, failf("no journal was found").withHint("give --calls FILE, or run this in a project whose hook has decided a call")
	}
	return nil, failf("no call in %s was denied or left to a person", strings.Join(searched, " or ")).withHint("name a DECISION, or try the calls on another grant with \"mandat grant check\"")
}

// whyIn returns nil if the journal does not hold the decision, or any call that did not pass.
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
		if (id != "" && strings.EqualFold(call.Decision, id)) || (id == "" && isHeldUp(call, files)) {
			e = &explanation{Call: call}
		}
	}
	if e == nil {
		return nil, nil
	}
	if s.apply != "" && !strings.HasPrefix(e.Tool, "host/") && !slices.Contains(files.last().Audience(), strings.Split(e.Tool, "/")[0]) {
		files, s = nil, whySource{} // the call is not the project's
	}
	e.Journal, e.source = fmt.Sprintf("%s:%d", e.File, e.Line), s
	if files == nil || !e.propose(ctx, files[0]) {
		e.complete(files, s.apply)
	}
	return e, nil
}

// isHeldUp reports a denial or a prompt. It asks the grant about a call that has no verdict.
func isHeldUp(call journal.Call, files grantFiles) bool {
	if call.Verdict != "" || call.Omitted != "" || files == nil {
		return call.Verdict == journal.Denied || call.Verdict == journal.Confirmed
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
