package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
)

func (a *app) verifierCommand() *cobra.Command {
	return group("verifier", "Enrol, change, list and remove tool endpoints",
		a.verifierAddCommand(),
		a.verifierUpdateCommand(),
		a.listCommand(api.Verifier, []string{"NAME", "AUDIENCE", "DID", "BEARERS"}, func(p api.Party) []string {
			return []string{p.Name, p.Audience, p.DID.String(), map[bool]string{false: "refused", true: "accepted"}[p.AcceptBearer]}
		}),
		a.rekeyCommand(api.Verifier),
		a.removeCommand(api.Verifier),
	)
}

func (a *app) agentCommand() *cobra.Command {
	return group("agent", "Enrol, change, list and remove lead agents",
		a.agentAddCommand(),
		a.agentUpdateCommand(),
		a.listCommand(api.Lead, []string{"NAME", "STATE", "DID", "OWNER", "PROVED BY", "ATTRIBUTES"}, func(p api.Party) []string {
			return []string{p.Name, leadState(p), p.DID.String(), p.Owner, p.ProvedBy(), p.Attributes.String()}
		}),
		a.rekeyCommand(api.Lead),
		a.removeCommand(api.Lead),
	)
}

func leadState(lead api.Party) string {
	if lead.Stopped {
		return string(api.Stopped)
	}
	return string(api.Live)
}

func (a *app) verifierAddCommand() *cobra.Command {
	var key keyFlags
	e := api.Enrolment{Kind: api.Verifier}
	cmd := &cobra.Command{
		Use:     "add NAME --audience URL (--out FILE | --did DID)",
		Short:   "Enrol a tool server or a gateway",
		Example: "  mandat verifier add files --audience https://files.example --out files.json",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			e.Name = args[0]
			return a.enrol(cmd.Context(), e, key)
		},
	}
	cmd.Flags().StringVar(&e.Audience, "audience", "", "the `URL` that agents call")
	cmd.Flags().BoolVar(&e.AcceptBearer, "accept-bearer", false, acceptBearerUsage)
	key.addTo(cmd)
	require(cmd, "audience")
	return cmd
}

func (a *app) verifierUpdateCommand() *cobra.Command {
	var acceptBearer, dryRun bool
	cmd := &cobra.Command{
		Use:     "update NAME --accept-bearer[=false]",
		Short:   "Say whether a verifier accepts bearers",
		Example: "  mandat verifier update files --accept-bearer",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.update(cmd.Context(), api.Verifier, args[0], dryRun, func(e *api.Enrolment) { e.AcceptBearer = acceptBearer })
		},
	}
	cmd.Flags().BoolVar(&acceptBearer, "accept-bearer", false, acceptBearerUsage)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference")
	require(cmd, "accept-bearer")
	return cmd
}

const acceptBearerUsage = "admit signed-in hosts that hold no key, whose tokens work for whoever has them"

// update changes one party, and keeps what else it has.
func (a *app) update(ctx context.Context, kind api.PartyKind, name string, dryRun bool, change func(*api.Enrolment)) error {
	parties, err := a.parties(ctx, kind)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(parties, func(p api.Party) bool { return p.Name == strings.TrimSpace(name) })
	if i < 0 {
		command := map[api.PartyKind]string{api.Lead: "agent", api.Verifier: "verifier"}[kind]
		return api.NotFound.Errorf("no %s is named %q", kind, name).WithHint("\"mandat %s list\" shows them", command)
	}
	parties[i].Attributes = nil // they stay, even if they have changed meanwhile
	change(&parties[i].Enrolment)
	return a.applyRoster(ctx, api.Roster{Parties: []api.Enrolment{parties[i].Enrolment}, DryRun: dryRun})
}

// readCeiling returns a lead's grant as JSON, after any warnings about it.
func (a *app) readCeiling(ctx context.Context, path string) ([]byte, error) {
	ceiling, text, err := a.readGrantText(ctx, path)
	if err != nil {
		return nil, err
	}
	a.warnOfCeiling(fileName(path), text)
	return ceiling.MarshalJSON()
}

func (a *app) agentUpdateCommand() *cobra.Command {
	var grantFile string
	var set, removed []string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "update NAME [--grant FILE] [--attribute NAME=VALUE...] [--remove-attribute NAME...]",
		Short: "Give a lead another grant, or change its attributes",
		Long: "Give a lead another grant, or change some of its attributes, and show the difference.\n" +
			"As with apply, the chains that exceed a new grant are stopped. An attribute stops none.",
		Example: "  mandat agent update lead --grant lead.yaml --dry-run\n  mandat agent update lead --attribute reputation=0.92",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			attributes, err := parseAttributes(set, removed)
			switch {
			case err != nil:
				return err
			case grantFile == "" && len(attributes) == 0:
				return usagef("give --grant, --attribute or --remove-attribute")
			case grantFile == "":
				return a.applyRoster(cmd.Context(), api.Roster{Attributes: map[string]api.Attributes{strings.TrimSpace(args[0]): attributes}, DryRun: dryRun})
			}
			ceiling, err := a.readCeiling(cmd.Context(), grantFile)
			if err != nil {
				return err
			}
			return a.update(cmd.Context(), api.Lead, args[0], dryRun, func(e *api.Enrolment) { e.Grant, e.Attributes = ceiling, attributes })
		},
	}
	cmd.Flags().StringVar(&grantFile, "grant", "", "the most that the lead may do, in a YAML or JSON `FILE`")
	cmd.Flags().StringArrayVar(&set, "attribute", nil, attributeUsage)
	cmd.Flags().StringArrayVar(&removed, "remove-attribute", nil, "remove the attribute with this `NAME`; may be repeated")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference")
	return cmd
}
