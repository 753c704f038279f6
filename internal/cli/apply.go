package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/roster"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) applyCommand() *cobra.Command {
	var path string
	var dryRun, prune bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Enrol and change leads, verifiers and operators from a file",
		Long: "Make the leads, verifiers and operators match a file, all or not at all, and show\n" +
			"the difference. A new DID bans the old one, and a narrower grant stops the chains\n" +
			"that exceed it.\n\n" +
			"  verifiers:\n" +
			"    files: {did: \"did:key:z6Mk...\", audience: \"https://files.example\"}\n" +
			"  leads:\n" +
			"    builder: {did: \"did:key:z6Mk...\", grant_file: builder.yaml}\n" +
			"  operators:\n" +
			"    pager: {did: \"did:key:z6Mk...\", roles: [on-call]}",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), path, dryRun, prune) },
	}
	cmd.Flags().StringVarP(&path, "file", "f", "", "the YAML or JSON `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference")
	cmd.Flags().BoolVar(&prune, "prune", false, "remove the parties that the file's sections lack, and ban their keys")
	require(cmd, "file")
	return cmd
}

func (a *app) apply(ctx context.Context, path string, dryRun, prune bool) error {
	data, err := a.readFile(ctx, path, maxTextFile)
	if err != nil {
		return err
	}
	wanted, err := roster.Parse(data, filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if wanted.DryRun = dryRun; !prune {
		wanted.Prune = nil
	}
	for _, party := range wanted.Parties {
		a.warnOfCeiling("the grant of "+party.Name, party.Grant)
	}
	return a.applyRoster(ctx, wanted)
}

func (a *app) applyRoster(ctx context.Context, wanted api.Roster) error {
	dryRun := wanted.DryRun
	made, err := confirm(ctx, a, "change", waitingForVerifiers, api.Apply, wanted)
	if err != nil {
		return err
	}
	return a.report(made, func() {
		for _, change := range made.Changes {
			a.printChange(change, dryRun)
		}
		switch {
		case len(made.Changes) == 0:
			a.printf("no changes\n")
		case dryRun:
			a.printf("dry run: %s would be made\n", wording.Count(len(made.Changes), "change"))
		default:
			a.printLanding(made)
			a.printf("made %s\n", wording.Count(len(made.Changes), "change"))
		}
	})
}

func (a *app) printChange(change api.Change, dryRun bool) {
	verb := "change"
	switch {
	case change.Before == nil:
		verb = "add"
	case change.After == nil:
		verb = "remove"
	case bans(change):
		verb = "rekey"
	}
	a.printf("%s the %s %s\n", verb, change.Party().Kind, change.Party().Name)
	if change.After != nil {
		for _, line := range roster.Difference(change) {
			a.printf("  %s\n", line)
		}
	}
	a.printEffects(change, dryRun)
}

func bans(change api.Change) bool {
	return change.Before != nil && (change.After == nil || change.After.DID != change.Before.DID)
}

func (a *app) printEffects(change api.Change, dryRun bool) {
	banned, stopped := "banned", "stopped"
	if dryRun {
		banned, stopped = "would ban", "would stop"
	}
	if bans(change) {
		a.printf("  %s %s for good\n", banned, change.Before.DID)
	}
	if change.Stopped > 0 {
		a.printf("  %s %s and all below\n", stopped, wording.Count(change.Stopped, "root delegation"))
	}
}

// printLanding shows the verifiers' confirmations, if there was anything to confirm.
func (a *app) printLanding(made api.Changes) {
	for _, change := range made.Changes {
		if bans(change) || change.Stopped > 0 {
			a.printConfirmations(made.Verifiers)
			return
		}
	}
}
