package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/wording"
)

// placeFlags find the records as "mandat serve" does, for the commands that work
// on the database itself.
type placeFlags struct {
	postgres string
	secret   secretFlags
}

func (f *placeFlags) addTo(cmd *cobra.Command, withSecret bool) {
	cmd.Flags().StringVar(&f.postgres, "postgres", "", "use the Postgres at `URL`, not the data folder (MANDAT_POSTGRES)")
	if withSecret {
		f.secret.addTo(cmd.Flags(), "the authority's secret")
	}
	cmd.Annotations = map[string]string{variables: "postgres secret-file secret-command url"}
}

func (a *app) place(ctx context.Context, f placeFlags) (p datadir.Place, err error) {
	if p.Postgres = f.postgres; p.Postgres == "" {
		if p.Dir, err = a.dataDir(); err != nil {
			return p, err
		}
	}
	p.Secret, err = a.secret(ctx, f.secret)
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
				a.printf("wrote %s to %s\n", wording.Count(int(summary.Rows), "row"), args[0])
				a.printf("a restore also needs the authority's secret; keep it apart from the backup\n")
			})
		},
	}
	flags.addTo(cmd, false)
	return cmd
}
