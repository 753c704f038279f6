package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft/trial"
)

type checkFlags struct {
	tool, tier, args, calls string
	scope                   []string
}

func (a *app) grantCheckCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check FILE [CHILD...]",
		Short: "Try calls against a grant",
		Long: "Try a call, or a journal of calls, against a lead's grant, narrowed by each CHILD file\n" +
			"in turn. It exits 3 if one is denied. Without a call it checks the files and prints the result.",
		Example: `  mandat grant check lead.yaml --tool files/read --tier read --args '{"path":"/srv/app/a"}'` + "\n" +
			"  mandat grant check lead.yaml --calls calls.jsonl",
		Args: needFiles,
		RunE: func(cmd *cobra.Command, paths []string) error {
			oneCall := slices.ContainsFunc([]string{"tool", "scope", "args"}, cmd.Flags().Changed)
			switch {
			case f.calls != "" && oneCall:
				return usagef("give either --calls, or one call with --tool, --scope and --args")
			case f.calls == "-" && slices.Contains(paths, "-"):
				return errStdinTwice
			}
			files, err := a.readGrantFiles(cmd.Context(), paths)
			if err != nil {
				return err
			}
			a.warnOf(files[len(files)-1])
			switch {
			case f.calls != "":
				return a.replay(cmd.Context(), files, f)
			case oneCall || cmd.Flags().Changed("tier"):
				return a.checkCall(cmd.Context(), files.Last(), f)
			}
			return a.reportGrant(files.Last())
		},
	}
	cmd.Flags().StringVar(&f.calls, "calls", "", "replay the journal in `FILE`, or - for standard input")
	cmd.Flags().StringVar(&f.tool, "tool", "", "the tool's `ID`, as VERIFIER/TOOL")
	cmd.Flags().StringVar(&f.args, "args", "", "the call's arguments as `JSON`, or @FILE")
	cmd.Flags().StringVar(&f.tier, "tier", "", "the `TIER` of a call that states none (default critical)")
	cmd.Flags().StringArrayVar(&f.scope, "scope", nil, "a `SCOPE` that the call needs (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("tier", completeTier) // the flag exists
	return cmd
}

func (f checkFlags) call(ctx context.Context, a *app) (call grant.Call, err error) {
	call = grant.Call{Tool: f.tool, Scope: words(f.scope), Args: []byte(f.args)}
	if call.Tool == "" && (len(call.Scope) == 0 || f.args != "") {
		return call, usagef("a call needs --tool, or --scope without --args")
	}
	if path, fromFile := strings.CutPrefix(f.args, "@"); fromFile {
		text, err := a.readText(ctx, path)
		if err != nil {
			return call, err
		}
		call.Args = []byte(text)
	}
	if f.tier != "" {
		call.Tier, err = parseTier(f.tier)
	}
	return call, err
}

func (a *app) checkCall(ctx context.Context, g grant.Grant, f checkFlags) error {
	call, err := f.call(ctx, a)
	if err != nil {
		return err
	}
	demand, err := trial.Try(g, call)
	if err != nil {
		p := explain(err)
		if p.Reason == "tier" && call.Tier == 0 {
			p.Hint += "; " + trial.HintUnstatedTier
		}
		return p
	}
	cost, _, err := g.Charge(call)
	if err != nil {
		return err
	}
	entry, _ := g.Entry(call.Tool) // a call of scopes alone has none
	verdict := struct {
		Allowed   bool              `json:"allowed"`
		Entry     string            `json:"entry,omitzero"`
		Cost      map[string]string `json:"cost,omitempty"`
		Approvals int               `json:"approvals,omitzero"`
		Confirm   bool              `json:"confirm,omitzero"`
		Approvers grant.Approvers   `json:"approvers,omitempty"`
	}{true, entry.Key, cost, demand.Approvals(), demand == grant.Confirm, nil}
	if demand != 0 {
		verdict.Approvers = entry.Approvers
	}
	return a.report(verdict, func() {
		if verdict.Entry == "" {
			a.printf("allowed: the grant holds %s\n", strings.Join(call.Scope, ", "))
		} else {
			a.printf("allowed: the call is within the entry %s, and the grant reaches tier %s\n", verdict.Entry, g.Tier())
		}
		for _, budget := range slices.Sorted(maps.Keys(cost)) {
			a.printf("it would be charged %s to the budget %s\n", cost[budget], budget)
		}
		if demand != 0 {
			a.printf("it would need %s\n", trial.DescribeDemand(demand, entry.Approvers))
		}
	})
}

var errStdinTwice = usagef("standard input can hold the grant or the calls, but not both")
