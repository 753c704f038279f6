package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) approvalsCommand() *cobra.Command {
	return group("approvals", "Answer agents' requests for approval",
		a.approvalsListCommand(), a.approveCommand(), a.denyCommand(), a.withdrawCommand(), a.planCommand(), a.awaitCommand(),
	)
}

func (a *app) approvalsListCommand() *cobra.Command {
	var query api.ApprovalQuery
	cmd := &cobra.Command{
		Use:   "list [ID]",
		Short: "Show the pending requests with their arguments, and the standing approvals",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				query.ID = api.Bare(args[0])
			}
			return a.listApprovals(cmd.Context(), query)
		},
	}
	cmd.Flags().BoolVar(&query.Ended, "all", false, "also show the requests that were answered or have ended")
	return cmd
}

// listApprovals prints each page as it comes, since arguments can be long.
func (a *app) listApprovals(ctx context.Context, query api.ApprovalQuery) error {
	page, err := ask(ctx, a, api.Approvals, query)
	if err != nil {
		return err
	}
	standing := page.Standing
	requests := func(yield func(api.Approval) bool) {
		for err == nil {
			for _, r := range page.Approvals {
				if !yield(r) {
					return
				}
			}
			if query.Before = page.Next; page.Next == "" {
				return
			}
			page, err = ask(ctx, a, api.Approvals, query)
		}
	}
	if a.json {
		failure := a.printJSON(struct {
			Approvals stream[api.Approval] `json:"approvals"`
			Standing  []api.Standing       `json:"standing,omitempty"`
		}{requests, standing})
		return cmp.Or(err, failure)
	}
	if a.printRequests(requests) == 0 && err == nil {
		a.printf("no request is waiting\n")
	}
	a.printStanding(standing)
	return err
}

func (a *app) printRequests(requests iter.Seq[api.Approval]) (printed int) {
	for r := range requests {
		if printed++; printed > 1 {
			a.printf("\n")
		}
		headline, expires, unsupervised := wording.State(r), "", ""
		if len(r.Demands) < 2 { // with more, one count would mislead
			headline += fmt.Sprintf(", %d of %s", len(r.Approved), wording.Count(r.Needed, "approval"))
		}
		if r.State.IsOpen() {
			expires = "in " + time.Until(r.Expires).Round(time.Second).String()
		}
		if r.State == api.Denied && !r.UnsupervisedUntil.IsZero() {
			unsupervised = r.UnsupervisedUntil.Format(time.RFC3339) + "; until then a token from before the plan can make the call. To be sure now: mandat revoke " + r.Delegation
		}
		a.printf("%s  %s\n", r.ID, headline)
		a.printFacts("  tool", joinWords(append([]string{r.Tool}, r.Scope...)), "  arguments", string(r.Args),
			"  agent", fmt.Sprintf("%q under the lead %s, delegation %s", r.Name, r.Lead, r.Delegation),
			"  for", r.Subject, "  intent", r.Intent, "  why", r.Why, "  asks", strings.Join(wording.Demands(r), "; "),
			"  plan", planOf(r), "  approved by", wording.Voters(r, r.Approved),
			"  denied by", strings.TrimSuffix(r.DeniedBy+": "+r.Note, ": "), "  final at", unsupervised, "  expires", expires)
	}
	return printed
}

// planOf describes a request's whole plan, of which a list may show only a part.
func planOf(r api.Approval) string {
	if r.Calls == 0 {
		return r.Plan
	}
	var states []string
	for _, n := range wording.PlanStates(r) {
		states = append(states, n.String())
	}
	return fmt.Sprintf("%s, of %s: %s", r.Plan, wording.Count(r.Calls, "call"), strings.Join(states, ", "))
}

func (a *app) printStanding(standing []api.Standing) {
	if len(standing) == 0 {
		return
	}
	rows := [][]string{{"STANDING", "LEAD", "TOOL", "BY", "UNTIL", "FOR", "LIMIT"}}
	for _, s := range standing {
		rows = append(rows, []string{s.ID, s.Lead, s.Tool, s.By, s.Expires.Format(time.RFC3339), cmp.Or(s.Subject, "all"), cmp.Or(string(s.Limit), "none")})
	}
	a.printf("\n")
	a.table(rows)
}

func (a *app) approveCommand() *cobra.Command {
	var always, subjectOnly bool
	var limit string
	lasts, answer := 24*time.Hour, api.ApprovalAnswer{Approve: true}
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Release one exact call once, or each call of a plan",
		Long: "Release one exact call once, or each open call of a plan. To approve a plan in part, first deny\n" +
			"the other calls by their own ids. The file of --limit is a grant:\n\n" +
			"  tools:\n    pay/transfer: {args: {to: {}, amount: {max: 100}}}",
		Example: "  mandat approvals approve apr_…\n" +
			"  mandat approvals approve apr_… --always --for 8h --limit small-transfers.yaml",
		Args: exactly("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !always && (limit != "" || subjectOnly || cmd.Flags().Changed("for")) {
				return usagef("--for, --limit and --subject-only go with --always")
			}
			if always {
				answer.Always = &api.Always{Seconds: int64(lasts.Seconds()), SubjectOnly: subjectOnly}
			}
			if limit != "" {
				request, err := a.readGrant(cmd.Context(), limit)
				if err != nil {
					return err
				}
				if answer.Always.Limit, err = request.MarshalJSON(); err != nil {
					return err
				}
			}
			return a.answer(cmd.Context(), args[0], answer)
		},
	}
	cmd.Flags().StringVar(&answer.Note, "note", "", "record `TEXT` with the approval")
	cmd.Flags().BoolVar(&always, "always", false, "also approve later calls of this tool under this lead")
	cmd.Flags().BoolVar(&subjectOnly, "subject-only", false, "limit --always to the agents that act for this request's user")
	cmd.Flags().Var((*span)(&lasts), "for", "how long --always lasts, up to 90d")
	cmd.Flags().StringVar(&limit, "limit", "", "limit --always to the calls that the grant in `FILE` allows")
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	var answer api.ApprovalAnswer
	cmd := &cobra.Command{
		Use:   "deny ID",
		Short: "Refuse a request or a plan, even one that is approved but not yet used",
		Args:  exactly("ID"),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.answer(cmd.Context(), args[0], answer) },
	}
	cmd.Flags().StringVar(&answer.Note, "note", "", "tell the agent why, in `TEXT`")
	return cmd
}

func (a *app) answer(ctx context.Context, id string, answer api.ApprovalAnswer) error {
	answer.ID = id
	return tell(ctx, a, api.Answer, answer, func(list api.ApprovalList) {
		a.printRequests(slices.Values(list.Approvals))
		a.printStanding(list.Standing)
	})
}

func (a *app) withdrawCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "withdraw ID",
		Short: "End a standing approval",
		Args:  exactly("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ref := api.ApprovalRef{ID: args[0]}
			if _, err := ask(cmd.Context(), a, api.Withdraw, ref); err != nil {
				return err
			}
			return a.report(ref, func() { a.printf("withdrew %s\n", ref.ID) })
		},
	}
}
