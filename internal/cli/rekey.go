package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
)

// afterBan says what withdrawing a key does, for each kind of party.
var afterBan = map[api.PartyKind]string{
	api.Lead:     "Its chains stop, and the command waits until that is final.",
	api.Verifier: "It gets no more leases, and the command waits for those it holds to end.",
	api.Operator: "Its approvals no longer count. One admin must remain.",
}

func (a *app) removeCommand(kind api.PartyKind) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: fmt.Sprintf("Remove the %s, and ban its key", kind),
		Long:  fmt.Sprintf("Remove the %s, and ban its key for good.\n%s", kind, afterBan[kind]),
		Args:  exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			made, err := confirm(cmd.Context(), a, "change", waitingForVerifiers, api.Remove, api.PartyName{Kind: kind, Name: args[0]})
			if err != nil {
				return err
			}
			return a.report(made, func() { a.printWithdrawal(made, "removed", kind, args[0]) })
		},
	}
}

func (a *app) rekeyCommand(kind api.PartyKind) *cobra.Command {
	var key keyFlags
	cmd := &cobra.Command{
		Use:   "rekey NAME (--out FILE | --did DID)",
		Short: fmt.Sprintf("Give the %s a new key, and ban the old one", kind),
		Long:  fmt.Sprintf("Give the %s a new key, and keep the rest. The old key is banned for good.\n%s", kind, afterBan[kind]),
		Args:  exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.operator()
			if err != nil {
				return err
			}
			var made api.Changes
			err = key.use(cmd.Context(), c.Issuer, func(ctx context.Context, id did.DID) (err error) {
				defer a.noteIfSlow(waitingForVerifiers)()
				made, err = ask(ctx, a, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: kind, Name: args[0]}, DID: id})
				return err
			})
			if err != nil {
				return err
			}
			return a.report(made, func() {
				a.printWithdrawal(made, "rekeyed", kind, args[0])
				if key.out != "" {
					a.printf("wrote its new credential to %s\n", key.out)
				}
			})
		},
	}
	key.addTo(cmd)
	return cmd
}

func (a *app) printWithdrawal(made api.Changes, done string, kind api.PartyKind, name string) {
	if len(made.Changes) == 0 {
		a.printf("the %s %s was already %s\n", kind, name, done)
		return
	}
	a.printf("%s the %s %s\n", done, kind, name)
	a.printEffects(made.Changes[0], false)
	a.printLanding(made)
}
