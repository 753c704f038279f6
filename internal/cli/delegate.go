package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/sdk"
)

func (a *app) delegateCommand() *cobra.Command {
	var f delegateFlags
	var out, consent string
	cmd := &cobra.Command{
		Use:   "delegate --name NAME --out FILE",
		Short: "Hand a sub-agent a narrower grant",
		Long: "Hand a sub-agent a narrower grant. What the flags leave out is inherited, and\n" +
			"anything wider than the parent's is refused, except --ttl, which is cut to fit.",
		Example: "  mandat delegate --as lead.json --name reader --tier read --ttl 10m --out reader.json",
		Args:    exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch durable := cmd.Flags().Changed("resume"); {
			case durable && f.resume == "":
				return usagef("--resume is empty").withHint("give the id that a later run will know, such as the job's")
			case durable && cmd.Flags().Changed("consent"):
				return usagef("--resume and --consent exclude each other").withHint("a durable sub-agent's key is derived from its parent's")
			case durable && a.asWorkload():
				return usagef("a workload cannot resume, since each command has a new key").withHint("use a lead with a key, or keep the sub-agent's file")
			case cmd.Flags().Changed("consent"):
				return a.handOver(cmd.Context(), &f, consent, out)
			}
			return a.delegate(cmd.Context(), &f, out)
		},
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&out, "out", "", "write the sub-agent's credential to the new `FILE`")
	cmd.Flags().StringVar(&consent, "consent", "", "delegate to the key that signed the consent in `FILE`; --out is then a handover")
	cmd.Flags().StringVar(&f.resume, "resume", "", "make it durable: the same command with this `ID` gets the same delegation back")
	require(cmd, "name", "out")
	return cmd
}

func (a *app) delegate(ctx context.Context, f *delegateFlags, out string) error {
	file, err := credential.Reserve(out)
	if err != nil {
		return err
	}
	defer file.Abandon()
	p, err := f.parent(ctx, a)
	if err != nil {
		return err
	}
	child, err := p.Delegate(ctx, p.request)
	if err == nil {
		err = file.Write(child.Credential())
	}
	if p.isSpare(ctx, child, err) {
		p.release(ctx)
	}
	if err != nil {
		return err
	}
	return a.reportDelegation(ctx, child, out)
}

// isSpare reports whether nothing that should last lies below the parent. A durable
// child outlasts a failure, since to close it would refuse its id for good.
func (p *parent) isSpare(ctx context.Context, child *sdk.Agent, failure error) bool {
	if p.request.Resume == "" {
		return failure != nil
	}
	if child == nil { // without a refusal, it may have been made all the same
		_, refused := errors.AsType[*sdk.Error](failure)
		return refused
	}
	own, ownErr := p.Delegation(ctx)
	compact, tokenErr := child.Token(ctx)
	claims, err := token.PeekInsecure(compact)
	return errors.Join(ownErr, tokenErr, err) == nil && claims.Chain[0].ID != own.ID
}

// held is a delegation as its holder sees it.
type held struct {
	Delegation string      `json:"delegation"`
	Name       string      `json:"name"`
	DID        did.DID     `json:"did"`
	Subject    string      `json:"subject"`
	Intent     string      `json:"intent,omitzero"`
	Grant      grant.Grant `json:"grant"`
	Ends       time.Time   `json:"ends"`
}

func (a *app) reportDelegation(ctx context.Context, agent *sdk.Agent, out string) error {
	return a.reportHeld(ctx, agent, out, func(d held) {
		a.printf("delegated %s to %s, for %s\n", d.Delegation, d.Name, wording.Remaining(d.Ends))
	})
}

// reportHeld describes the credential that was written to out. Its text starts with what headline prints.
func (a *app) reportHeld(ctx context.Context, agent *sdk.Agent, out string, headline func(held)) error {
	d, err := agent.Delegation(ctx)
	if err != nil {
		return fmt.Errorf("%s is written, but: %w", out, err)
	}
	described := held{d.ID, d.Name, agent.DID(), d.Subject, d.Intent, d.Grant, d.Ends.UTC()}
	return a.report(described, func() {
		headline(described)
		a.printf("wrote its credential to %s\n", out)
	})
}
