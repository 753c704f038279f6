package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
)

func (a *app) operatorCommand() *cobra.Command {
	return group("operator", "Enrol, list and remove the people who operate the authority",
		a.operatorAddCommand(),
		a.listCommand(api.Operator, []string{"NAME", "ROLES", "DID"}, func(p api.Party) []string {
			return []string{p.Name, listRoles(p.Roles), p.DID.String()}
		}),
		a.operatorPeopleCommand(),
		a.rekeyCommand(api.Operator),
		a.removeCommand(api.Operator),
		a.operatorRecoverCommand(),
	)
}

func listRoles(roles []api.Role) string {
	return strings.ReplaceAll(authority.JoinRoles(roles), " ", ",")
}

func (a *app) operatorPeopleCommand() *cobra.Command {
	cmd := a.listCommand(api.Person, []string{"SUBJECT", "ROLES", "NAME"}, func(p api.Party) []string {
		return []string{p.Name, cmp.Or(listRoles(p.Roles), "-"), p.Owner}
	})
	cmd.Use, cmd.Short = "people", "List who has signed in with a role from their groups"
	return cmd
}

func (a *app) operatorAddCommand() *cobra.Command {
	var key keyFlags
	var roles []string
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE (--out FILE | --did DID)",
		Short: "Enrol an operator",
		Long: "Enrol an operator. Every role may look at agents. An admin may do everything,\n" +
			"on-call may stop, resume and read the record, an approver may answer requests,\n" +
			"and an auditor may read the record.",
		Example: "  mandat operator add pager --role on-call --role approver --out pager.json",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			e := api.Enrolment{Kind: api.Operator, Name: args[0]}
			for _, role := range roles {
				e.Roles = append(e.Roles, api.Role(strings.TrimSpace(role)))
			}
			return a.enrol(cmd.Context(), e, key)
		},
	}
	cmd.Flags().StringSliceVar(&roles, "role", nil, "a `ROLE`: admin, on-call, approver or auditor; may be repeated")
	key.addTo(cmd)
	require(cmd, "role")
	return cmd
}

func (a *app) operatorRecoverCommand() *cobra.Command {
	var key keyFlags
	var flags placeFlags
	var url string
	cmd := &cobra.Command{
		Use:   "recover NAME (--out FILE | --did DID)",
		Short: "Enrol an admin from the authority's host, without an operator's key",
		Long: "Make a key the admin NAME, and ban the key that had that name. It works on the\n" +
			"database itself, and needs the authority's secret. The authority may be running.",
		Example: "  mandat operator recover operator --url https://mandat.example --out admin.json",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.place(cmd.Context(), flags)
			if err != nil {
				return err
			}
			issuer, err := audience.Parse(cmp.Or(url, a.localIssuer()))
			if err != nil {
				return usagef("--url: %v", err)
			}
			var made api.Changes
			err = key.use(cmd.Context(), issuer.String(), func(ctx context.Context, id did.DID) error {
				return p.Change(ctx, func(o authority.Offline) (err error) {
					made, err = o.Recover(args[0], id)
					return err
				})
			})
			if err != nil {
				return err
			}
			return a.report(made, func() {
				a.printf("%s is an admin\n", args[0])
				for _, change := range made.Changes {
					a.printEffects(change, false)
				}
				if key.out != "" {
					a.printf("wrote its credential, for the authority at %s, to %s\n", issuer.String(), key.out)
				}
			})
		},
	}
	cmd.Flags().StringVar(&url, "url", "", "the authority's public `URL`, for the credential (MANDAT_URL)")
	key.addTo(cmd)
	flags.addTo(cmd, true)
	return cmd
}

// localIssuer returns the URL in the operator's credential, or the default one.
func (a *app) localIssuer() string {
	own, _ := a.operatorCredential() // it may well be what was lost
	return cmp.Or(own.Issuer, "http://"+local.Address)
}

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console [APPROVAL]",
		Short: "Print a link that signs you in to the console",
		Long: "Print a link that signs one browser in to the console, as this operator. With the id\n" +
			"of a request or a plan, the link leads to it. Until it is used, keep it secret.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return tell(cmd.Context(), a, api.SignIn, api.SignInRequest{Approval: api.Bare(strings.Join(args, ""))}, func(link api.SignInLink) {
				if link.Expires.IsZero() {
					a.notef("Open this link, and sign in as %s at your provider.\n", link.Operator)
				} else {
					a.notef("Open this link to sign in as %s. It works once, within 5 minutes.\n", link.Operator)
				}
				a.printf("%s\n", link.URL)
			})
		},
	}
}
