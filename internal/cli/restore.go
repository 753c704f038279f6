package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/server/store"
)

func (a *app) restoreCommand() *cobra.Command {
	var flags placeFlags
	var inPlace bool
	var export string
	cmd := &cobra.Command{
		Use:   "restore (FILE | --in-place) [--export FILE]",
		Short: "Start a new generation from a backup",
		Long: "Fill an empty data folder or Postgres database from a backup. First stop every\n" +
			"replica that uses the old database.\n\n" +
			"Every chain ends, and nothing is delegated until \"mandat resume --all\". What happened\n" +
			"after the backup is forgotten. With --export, its bans and blocks are repeated, and\n" +
			"the other changes are listed. Without, redo them before the resume.",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) > 1 || (len(args) == 1) == inPlace:
				return errors.New("give either a backup's FILE, or --in-place for a database that was rolled back")
			case export == "-" && !inPlace && args[0] == "-":
				return errors.New("the backup and the export cannot both come from standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.place(cmd.Context(), flags)
			if err != nil {
				return err
			}
			var backup io.ReadCloser // opened first, since a large export takes minutes to check
			if !inPlace {
				if backup, err = a.open(args[0]); err != nil {
					return err
				}
				defer backup.Close()
			}
			var later *authority.Export
			if export != "" {
				if later, err = a.readExport(cmd.Context(), export); err != nil {
					return fmt.Errorf("--export: %w", err)
				}
				defer later.Close()
			}
			restored, err := restore(cmd.Context(), p, backup, later)
			if errors.Is(err, store.ErrNotEmpty) {
				return failf("%v", err).withHint("restore into a new folder or database; or, if this one was rolled back, give --in-place alone")
			} else if err != nil {
				return err
			}
			return a.report(restored, func() { a.printRestore(restored) })
		},
	}
	cmd.Flags().BoolVar(&inPlace, "in-place", false, "go on from the database as it is, after a rollback by other means")
	cmd.Flags().StringVar(&export, "export", "", "repeat the bans and blocks in `FILE`, a later \"mandat audit export\"")
	flags.addTo(cmd, true)
	return cmd
}

func (a *app) readExport(ctx context.Context, path string) (*authority.Export, error) {
	file, err := a.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	input := &metered{Reader: file, meter: a.newMeter("verifying", true)}
	defer input.meter.clear()
	return authority.ReadExport(ctx, input)
}

// restore works in place if there is no backup.
func restore(ctx context.Context, p datadir.Place, backup io.Reader, later *authority.Export) (restored authority.Restored, err error) {
	if backup != nil {
		return p.Restore(ctx, backup, later)
	}
	err = p.Change(ctx, func(o authority.Offline) (err error) {
		restored, err = o.Restore(time.Time{}, later)
		return err
	})
	return restored, err
}

func (a *app) printRestore(restored authority.Restored) {
	a.printf("restored as generation %d: every earlier chain has ended, and all agents are stopped\n", restored.Generation)
	since, redo := "what the database lost", "repeat each remove, rekey, apply and revoke from that time"
	if !restored.Backup.IsZero() {
		since = "what happened after " + restored.Backup.Format(time.RFC3339)
	}
	if e := restored.Export; e != nil {
		a.printLost("repeated from the export", e.Repeated)
		a.printLost("not repeated", e.NotRepeated)
		since, redo = "what happened after the export's last entry, of "+e.Until.Format(time.RFC3339)+",", "redo what was not repeated, and what came after the export"
		a.printf("\n%s is forgotten\n", since)
	} else {
		a.printf("%s is forgotten, so removed and replaced keys work again\n", since)
	}
	if restored.NoAdmin {
		a.printf("\nNo admin is left. Make one, with --did DID for a key that you have:\n")
		a.printf("  mandat operator recover NAME --url URL --out FILE\n")
	}
	a.printf("\nNext, with the authority running at the same URL and with the same secret:\n")
	a.printf("  %s\n", redo)
	if restored.Export != nil && restored.Export.AllStopped {
		a.printf("  everyone was stopped when the export ended: resume only once the cause of that is gone\n")
	}
	a.printf("  mandat resume --all\n")
}

func (a *app) printLost(title string, lost []authority.Lost) {
	if len(lost) == 0 {
		a.printf("\n%s: nothing\n", title)
		return
	}
	a.printf("\n%s:\n", title)
	rows := make([][]string, len(lost))
	for i, l := range lost {
		rows[i] = []string{"  " + l.What, l.Of, l.Detail}
	}
	a.table(rows)
}
