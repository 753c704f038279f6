package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console [APPROVAL]",
		Short: "Print a link that signs you in to the console",
		Long: "Print a link that signs one browser in to the console, as this operator. With the id\n" +
			"of a request or a plan, the link leads to it. Until it is used, keep it secret.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			link, err := ask(cmd.Context(), a, api.SignIn, api.SignInRequest{Approval: strings.TrimSpace(strings.Join(args, ""))})
			if err != nil {
				return err
			}
			return a.report(link, func() {
				a.notef("Open this link to sign in as %s. It works once, within 5 minutes.\n", link.Operator)
				a.printf("%s\n", link.URL)
			})
		},
	}
}
