package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// placeFlags find the records as "mandat serve" does, for the commands that work
// on the database itself.
type placeFlags struct{ postgres, secretFile string }

func (f *placeFlags) addTo(cmd *cobra.Command, withSecret bool) {
	cmd.Flags().StringVar(&f.postgres, "postgres", "", "use the Postgres at `URL`, not the data folder (MANDAT_POSTGRES)")
	if withSecret {
		cmd.Flags().StringVar(&f.secretFile, "secret-file", "", "the authority's secret is in `FILE` (MANDAT_SECRET_FILE, or set MANDAT_SECRET)")
	}
	cmd.Annotations = map[string]string{variables: "postgres secret-file url"}
}

func (a *app) place(ctx context.Context, f placeFlags) (p datadir.Place, err error) {
	if p.Postgres = f.postgres; p.Postgres == "" {
		if p.Dir, err = a.dataDir(); err != nil {
			return p, err
		}
	}
	p.Secret, err = a.secret(ctx, f.secretFile)
	return p, err
}

func (a *app) backupCommand() *cobra.Command {
	var flags placeFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the records to a file, while the authority runs",
		Long: "Copy the records, as of one instant, to a new FILE, or for - to standard output.\n" +
			"It reads the database itself. The keys in it stay sealed: a restore also needs the\n" +
			"authority's secret, which the backup does not hold.",
		Args: exactly("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.place(cmd.Context(), flags)
			if err != nil {
				return err
			}
			if args[0] == "-" {
				if a.json || isTerminal(a.stdout) {
					return usagef("a backup is neither text nor JSON").withHint("name a file, or send it to a pipe without --json")
				}
				_, err := p.Backup(cmd.Context(), a.stdout)
				return err
			}
			summary, err := p.BackupTo(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.report(summary, func() {
				a.printf("wrote %s to %s\n", count(int(summary.Rows), "row"), args[0])
				a.printf("a restore also needs the authority's secret; keep it apart from the backup\n")
			})
		},
	}
	flags.addTo(cmd, false)
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var flags placeFlags
	var inPlace bool
	cmd := &cobra.Command{
		Use:   "restore (FILE | --in-place)",
		Short: "Start a new generation from a backup",
		Long: "Fill an empty data folder or Postgres database from a backup. First stop every\n" +
			"replica that uses the old database.\n\n" +
			"Every chain ends, and nothing is delegated until \"mandat resume --all\". What happened\n" +
			"after the backup is forgotten: removals, bans and blocks too. Redo those first.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1) == inPlace {
				return errors.New("give either a backup's FILE, or --in-place for a database that was rolled back")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.place(cmd.Context(), flags)
			if err != nil {
				return err
			}
			restored, err := a.restore(cmd.Context(), p, args)
			if errors.Is(err, store.ErrNotEmpty) {
				return failf("%v", err).withHint("restore into a new folder or database; or, if this one was rolled back, give --in-place alone")
			} else if err != nil {
				return err
			}
			return a.report(restored, func() { a.printRestore(restored) })
		},
	}
	cmd.Flags().BoolVar(&inPlace, "in-place", false, "go on from the database as it is, after a rollback by other means")
	flags.addTo(cmd, true)
	return cmd
}

// restore works in place if there is no file.
func (a *app) restore(ctx context.Context, p datadir.Place, files []string) (restored event.Restore, err error) {
	if len(files) == 0 {
		err = p.Change(ctx, func(o authority.Offline) (err error) {
			restored, err = o.Renew(time.Time{})
			return err
		})
		return restored, err
	}
	file, err := a.open(files[0])
	if err != nil {
		return restored, err
	}
	defer file.Close()
	return p.Restore(ctx, file)
}

func (a *app) printRestore(restored event.Restore) {
	since := "what the database lost"
	if !restored.Backup.IsZero() {
		since = "what happened after " + restored.Backup.Format(time.RFC3339)
	}
	a.printf("restored as generation %d: every earlier chain has ended, and all agents are stopped\n", restored.Generation)
	a.printf("%s is forgotten, so removed and replaced keys work again\n\n", since)
	a.printf("Next, with the authority running at the same URL and with the same secret:\n")
	a.printf("  repeat each remove, rekey, apply and revoke from that time\n")
	a.printf("  mandat resume --all\n")
}
