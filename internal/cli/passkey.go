package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
)

func (a *app) passkeyCommand() *cobra.Command {
	return group("passkey", "List and remove the passkeys that sign approvals", a.passkeyListCommand(), a.passkeyRemoveCommand())
}

func (a *app) passkeyListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list [OWNER]",
		Short:   "List everyone's passkeys, or an operator's or a subject's",
		Example: "  mandat passkey list corp:ann",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			keys := []api.Passkey{}
			for query, more := (api.PasskeyQuery{Owner: api.Bare(strings.Join(args, ""))}), true; more; more = query.After != "" {
				page, err := ask(cmd.Context(), a, api.Passkeys, query)
				if err != nil {
					return err
				}
				keys, query.After = append(keys, page.Passkeys...), page.Next
			}
			slices.SortFunc(keys, func(a, b api.Passkey) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), a.Added.Compare(b.Added)) })
			return a.report(keys, func() {
				rows := [][]string{{"ID", "OWNER", "NAME", "ADDED"}}
				for _, key := range keys {
					rows = append(rows, []string{key.ID, key.Owner, key.Name, key.Added.Format(timeLayout)})
				}
				a.table(rows)
			})
		},
	}
}

func (a *app) passkeyRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove ID",
		Short: "Remove a passkey that was lost or stolen",
		Long: "Remove a passkey, for good. The approvals that it signed and that are not used yet count\n" +
			"no more. Someone who has none left can add one after signing in again.",
		Args: exactly("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return tell(cmd.Context(), a, api.RemovePasskey, api.PasskeyRef{ID: api.Bare(args[0])}, func(key api.Passkey) {
				a.printf("removed the passkey %q of %s\n", key.Name, key.Owner)
			})
		},
	}
}
