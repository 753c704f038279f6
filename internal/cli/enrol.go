package cli

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// keyFlags are --out and --did: a key made here, or one made elsewhere.
type keyFlags struct{ out, did string }

func (f *keyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.out, "out", "", "make a key, and write its credential to the new `FILE`")
	cmd.Flags().StringVar(&f.did, "did", "", "enrol the `DID` of a key made elsewhere")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if (f.out == "") == (f.did == "") {
			return usagef("give either --out FILE, to make a key here, or --did DID, for a key made elsewhere")
		}
		return nil
	}
}

// use calls enrol with the flags' DID. A new key is saved before, since the command
// may be killed while it waits, and removed only if it certainly was not enrolled.
func (f *keyFlags) use(ctx context.Context, issuer string, enrol func(context.Context, did.DID) error) error {
	if f.out == "" {
		id, err := did.Parse(api.Bare(f.did))
		if err != nil {
			return usagef("--did: %v", err)
		}
		return enrol(ctx, id)
	}
	own := credential.Credential{Issuer: issuer, Key: did.NewKey()}
	if err := own.Save(f.out); err != nil {
		return err
	}
	// The error is only the last attempt's, and an earlier one may have been stored.
	var sent atomic.Int32
	err := enrol(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Add(1) }}), own.Key.DID())
	if err == nil {
		return nil
	}
	if sent.Load() == 0 || (sent.Load() == 1 && explain(err).exit == exitRefused) {
		_ = os.Remove(f.out) // its key is of no use
		return err
	}
	return failf("%v", err).withHint("the key may have been enrolled, so %s is kept; repeat the command with --did %s", f.out, own.Key.DID())
}

// enrol adds a party with the key that the flags give, and reports it.
func (a *app) enrol(ctx context.Context, e api.Enrolment, key keyFlags) error {
	c, err := a.operator()
	if err != nil {
		return err
	}
	var party api.Party
	err = key.use(ctx, c.Issuer, func(ctx context.Context, id did.DID) (err error) {
		e.DID = id
		party, err = client.Call(ctx, c, api.Enrol, e)
		return err
	})
	if err != nil {
		return err
	}
	return a.report(party, func() {
		a.printf("enrolled the %s %s as %s\n", party.Kind, party.Name, party.DID)
		if key.out != "" {
			a.printf("wrote its credential to %s\n", key.out)
		}
	})
}

func (a *app) parties(ctx context.Context, kind api.PartyKind) ([]api.Party, error) {
	c, err := a.operator()
	if err != nil {
		return nil, err
	}
	return c.Parties(ctx, kind)
}

// listCommand prints the parties of one kind, a row each.
func (a *app) listCommand(kind api.PartyKind, heading []string, row func(api.Party) []string) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: fmt.Sprintf("List the %ss", kind),
		Args:  exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			parties, err := a.parties(cmd.Context(), kind)
			if err != nil {
				return err
			}
			return a.report(parties, func() {
				rows := [][]string{heading}
				for _, party := range parties {
					rows = append(rows, row(party))
				}
				a.table(rows)
			})
		},
	}
}
