package cli

import (
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) keyCommand() *cobra.Command {
	return group("key", "List and replace the authority's own keys", a.keyListCommand(), a.keyRotateCommand(), a.keyResealCommand())
}

func (a *app) keyListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the keys that sign, or have signed, tokens and the record",
		Args:  exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := ask(cmd.Context(), a, api.Keys, api.None{})
			if err != nil {
				return err
			}
			return a.report(list.Keys, func() {
				rows := [][]string{{"FOR", "STATE", "SINCE", "KEY"}}
				for _, key := range list.Keys {
					name := key.ID
					if key.Purpose == keys.ForLog { // as checkpoints name it
						name = key.DID
					}
					rows = append(rows, []string{key.Purpose, string(key.State), key.Since.Format(time.RFC3339), name})
				}
				a.table(rows)
			})
		},
	}
}

func (a *app) keyRotateCommand() *cobra.Command {
	var request api.RotateRequest
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the key that signs tokens",
		Long: "Replace the key that signs tokens, leases and stops. The new key is published for\n" +
			"one lease before it signs, so no call fails. The record has a key of its own, and\n" +
			"its receipts are not affected.\n\n" +
			"--compromised kills at once all that the earlier keys signed, and stops the\n" +
			"delegations that were made from forged tokens. Honest agents refresh and go on.",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			const waiting = "waiting for every verifier to learn of the new key, which can take a lease"
			rotation, err := confirm(cmd.Context(), a, "change", waiting, api.Rotate, request)
			if err != nil {
				return err
			}
			return a.report(rotation, func() {
				a.printf("the key %s signs now\n", rotation.Key)
				if request.Compromised {
					a.printf("revoked all earlier keys, and stopped %s\n", wording.Count(rotation.Forged, "forged delegation"))
					a.printConfirmations(rotation.Verifiers)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&request.Compromised, "compromised", false, "revoke the earlier keys, and all that they signed")
	return cmd
}

func (a *app) keyResealCommand() *cobra.Command {
	var flags placeFlags
	next := secretFlags{prefix: "new-"}
	var newLogKey bool
	cmd := &cobra.Command{
		Use:   "reseal (--new-secret-file FILE | --new-secret-command COMMAND)",
		Short: "Put the keys under a new secret",
		Long: "Put the keys under a new secret. It works on the database itself: stop the replicas\n" +
			"first, and start them with the new secret. Earlier backups still need the old one.\n\n" +
			"If the database or a backup may have leaked with the old secret, so have the keys.\n" +
			"Then give --new-log-key, and afterwards run \"mandat key rotate --compromised\".",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			secret, err := a.newSecret(cmd.Context(), next)
			if err != nil {
				return err
			}
			p, err := a.place(cmd.Context(), flags)
			if err != nil {
				return err
			}
			log, err := p.Reseal(cmd.Context(), secret, newLogKey)
			inFolder := len(p.Secret) == 0
			if err == nil && inFolder && !next.hasCommand() { // a key service's secret stays off the disk
				err = p.ReplaceSecret(secret)
			}
			if err != nil {
				return err
			}
			result := struct {
				Resealed bool   `json:"resealed"`
				LogKey   string `json:"log_key,omitzero"`
			}{true, log.DID}
			return a.report(result, func() {
				a.printf("the keys are under the new secret; start each replica with it\n")
				if inFolder && next.hasCommand() {
					a.printf("%s still holds the old one, which only earlier backups need\n", filepath.Join(p.Dir, datadir.SecretFile))
				}
				if newLogKey {
					a.printf("the record's key is now %s\n", log.DID)
				}
			})
		},
	}
	next.addTo(cmd.Flags(), "the new secret, at least 32 random bytes,")
	cmd.Flags().BoolVar(&newLogKey, "new-log-key", false, "also replace the key that signs the record, which auditors must be told")
	flags.addTo(cmd, true)
	return cmd
}
