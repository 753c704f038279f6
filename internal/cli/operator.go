package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/api"
)

func (a *app) operatorCommand() *cobra.Command {
	return group("operator", "Enrol, list and remove the people who operate the authority",
		a.operatorAddCommand(),
		a.listCommand(api.Operator, []string{"NAME", "ROLES", "DID"}, func(p api.Party) []string {
			roles := make([]string, len(p.Roles))
			for i, role := range p.Roles {
				roles[i] = string(role)
			}
			return []string{p.Name, strings.Join(roles, ","), p.DID.String()}
		}),
		a.rekeyCommand(api.Operator),
		a.removeCommand(api.Operator),
	)
}

func (a *app) operatorAddCommand() *cobra.Command {
	var key keyFlags
	var roles []string
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE (--out FILE | --did DID)",
		Short: "Enrol an operator",
		Long: "Enrol an operator. Every role may look at agents. An admin may do everything,\n" +
			"on-call may stop and resume, an approver may answer requests, and an auditor\n" +
			"may read the record.",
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
