package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// whoCanRows is where each list starts to count the rest.
const whoCanRows = 20

func (a *app) whoCanCommand() *cobra.Command {
	var query api.WhoCanQuery
	var tier string
	var full bool
	cmd := &cobra.Command{
		Use:   "who-can TOOL",
		Short: "List who may call a tool, and under which limits",
		Long: "List the leads, the providers' permissions, the live chains and the standing approvals\n" +
			"that allow a tool. Chains with the same limits are grouped. A long list shows its\n" +
			"start and counts the rest; --json lists it all.",
		Example: "  mandat who-can pay/transfer --tier critical",
		Args:    exactly("TOOL"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if query.Tool = args[0]; cmd.Flags().Changed("tier") {
				if query.Tier, err = parseTier(tier); err != nil {
					return err
				}
			}
			if query.Group = strings.TrimSpace(query.Group); query.Group != "" {
				query.List = api.ListDelegations
			} else if !full && !a.json {
				query.Limit = whoCanRows
			}
			found, err := a.whoCan(cmd.Context(), query)
			if err != nil {
				return err
			}
			return a.report(found, func() { a.printWhoCan(found, query) })
		},
	}
	cmd.Flags().StringVar(&tier, "tier", "", "the tool's `TIER`, to leave out the grants that end below it")
	cmd.Flags().StringVar(&query.Group, "group", "", "list the delegations of the group of chains with this `ID`")
	cmd.Flags().BoolVar(&full, "full", false, "show every list whole, however long")
	_ = cmd.RegisterFlagCompletionFunc("tier", completeTier) // the flag exists
	return cmd
}

// whoCan follows every list to its end, unless the query has a limit.
func (a *app) whoCan(ctx context.Context, q api.WhoCanQuery) (all api.WhoCanReply, err error) {
	if all, err = ask(ctx, a, api.WhoCan, q); err != nil || q.Limit != 0 {
		return all, err
	}
	for {
		switch {
		case all.Leads.Next != "":
			q.List, q.After = api.ListLeads, all.Leads.Next
		case all.Permissions.Next != "":
			q.List, q.After = api.ListPermissions, all.Permissions.Next
		case all.Chains.Next != "":
			q.List, q.After = api.ListChains, all.Chains.Next
		case all.Standing.Next != "":
			q.List, q.After = api.ListStanding, all.Standing.Next
		case all.Delegations.Next != "":
			q.List, q.After = api.ListDelegations, all.Delegations.Next
		default:
			return all, nil
		}
		more, err := ask(ctx, a, api.WhoCan, q)
		if err != nil {
			return all, err
		}
		extend(&all.Leads, more.Leads)
		extend(&all.Permissions, more.Permissions)
		extend(&all.Chains, more.Chains)
		extend(&all.Standing, more.Standing)
		extend(&all.Delegations, more.Delegations)
	}
}

// extend adds a page, if the reply has that list.
func extend[T any](list *api.Listing[T], page api.Listing[T]) {
	if page.Items != nil {
		list.Items, list.Count, list.Next = append(list.Items, page.Items...), page.Count, page.Next
	}
}

func (a *app) printWhoCan(found api.WhoCanReply, q api.WhoCanQuery) {
	if q.Group != "" {
		a.printGroup(found)
		return
	}
	a.printf("who can call %s\n", found.Tool)
	printListing(a, "leads", found.Leads, func(lead api.LeadAccess) int {
		a.printAccess(leadLabel(lead.Access)+", for "+wording.ActsFor(lead), lead.Access)
		a.printLines(wording.Unapprovable(lead))
		return 1
	})
	printListing(a, "providers' permissions", found.Permissions, func(p api.PermissionAccess) int {
		if a.printAccess(wording.Grantees(p)+", under "+leadLabel(p.Access), p.Access); p.PerUser {
			a.printf("    the lead's limits apply too\n")
		}
		return 1
	})
	printListing(a, "live delegations", found.Chains, func(g api.ChainGroup) int {
		a.printChainGroup(found.Tool, g, q)
		return g.Count
	})
	standing := "standing approvals"
	if found.Leads.Items == nil { // a person's reply
		standing += " by you, or for your agents alone"
	}
	printListing(a, standing, found.Standing, func(st api.Standing) int {
		a.printf("  %s by %s, under %s, for %s, until %s\n", st.ID, st.By, st.Lead, cmp.Or(st.Subject, "anyone"), describeEnd(st.Expires))
		a.printLimits(wording.OfStanding(st))
		return 1
	})
}

// printListing skips a list that the reply lacks. Show says how much of the count an item was.
func printListing[T any](a *app, title string, list api.Listing[T], show func(T) int) {
	if list.Items == nil {
		return
	}
	a.printf("\n%s: %d\n", title, list.Count)
	for _, item := range list.Items {
		list.Count -= show(item)
	}
	if list.Next != "" {
		a.printf("  … and %d more; --full shows them\n", list.Count)
	}
}

func leadLabel(access api.Access) string {
	if access.Stopped {
		return access.Lead + " (stopped)"
	}
	return access.Lead
}

func (a *app) printAccess(title string, access api.Access) {
	a.printf("  %s\n", title)
	a.printLimits(wording.OfAccess(access))
	a.printLines(wording.Caveats(access))
}

func (a *app) printLimits(limits wording.Limits) {
	for _, line := range limitLines(limits) {
		a.printf("  %s\n", line)
	}
}

func (a *app) printChainGroup(tool string, g api.ChainGroup, q api.WhoCanQuery) {
	a.printAccess(fmt.Sprintf("%d under %s", g.Count, leadLabel(g.Access)), g.Access)
	others := g.Count
	for _, share := range g.For {
		more := ""
		if others -= share.Count; share.Count > 1 {
			more = fmt.Sprintf(" and %d more", share.Count-1)
		}
		a.printf("    - for %s: %s (%s)%s\n", cmp.Or(share.Subject, g.Lead+" itself"), share.Name, share.Delegation, more)
	}
	if others > 0 {
		a.printf("    - for others: %d more\n", others)
	}
	if g.Count > len(g.For) {
		if tool = terminal.Word(tool); q.Tier != 0 {
			tool += " --tier " + q.Tier.String()
		}
		a.printf("    to list them: mandat who-can %s --group %s\n", tool, g.ID)
	}
}

func (a *app) printGroup(found api.WhoCanReply) {
	rows := [][]string{{"NAME", "FOR", "DELEGATION"}}
	for _, h := range found.Delegations.Items {
		rows = append(rows, []string{h.Name, cmp.Or(h.Subject, "the lead itself"), h.Delegation})
	}
	if len(rows) == 1 {
		a.printf("no live delegation that can call %s is in that group\n", found.Tool)
		return
	}
	a.table(rows)
}
