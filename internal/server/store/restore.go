package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pressly/goose/v3/database"

	"github.com/mandat/mandat/internal/server/backup"
)

// A restore inserts rows in batches, within Postgres's 65,535 parameters.
const (
	restoreRows  = 500
	restoreBytes = 4 << 20
)

// ErrNotEmpty says that a restore would overwrite an authority.
var ErrNotEmpty = errors.New("the database is not empty, and a restore never overwrites one")

// Restore fills an empty database from a backup, brings its schema up to date
// and runs finish. That is one transaction, so the backup's records can never
// be served as they are.
func (l Location) Restore(ctx context.Context, from *backup.Reader, finish func(*Tx) error) (summary backup.Summary, err error) {
	tables, err := tablesOf(ctx, "backup", from.Schema)
	if err != nil {
		return summary, err
	}
	err = l.within(ctx, false, func(sqlTx *sql.Tx) error {
		tx := newTx(ctx, sqlTx, exclusive)
		if l.Postgres == "" {
			tx.run = &prepared{on: sqlTx} // which closes the statements
		}
		if schema, err := l.schema(tx.Reader); err != nil {
			return err
		} else if schema != 0 {
			return ErrNotEmpty
		}
		if err := l.migrateWithin(ctx, sqlTx, 0, from.Schema); err != nil {
			return err
		}
		if summary, err = load(tx, from, tables); err != nil {
			return err
		}
		if err := l.advanceCounters(tx); err != nil {
			return err
		}
		if err := l.migrateWithin(ctx, sqlTx, from.Schema, math.MaxInt64); err != nil {
			return err
		}
		return finish(tx)
	})
	return summary, err
}

// migrateWithin runs the migrations in (after, through], and notes them as goose does.
func (l Location) migrateWithin(ctx context.Context, tx *sql.Tx, after, through int64) error {
	versions, err := database.NewStore(l.dialect(), versionTable)
	if err != nil {
		return err
	}
	steps, err := readMigrations(l.dialect())
	if err != nil {
		return err
	}
	if after == 0 {
		if err := versions.CreateVersionTable(ctx, tx); err != nil {
			return err
		}
		if err := versions.Insert(ctx, tx, database.InsertRequest{}); err != nil {
			return err
		}
	}
	for _, step := range steps {
		if step.version <= after || step.version > through {
			continue
		}
		if err := step.run(ctx, tx); err != nil {
			return err
		}
		if err := versions.Insert(ctx, tx, database.InsertRequest{Version: step.version}); err != nil {
			return err
		}
	}
	return nil
}

// load inserts a backup's rows. It must have exactly these tables, in order, so
// no name from the file gets into a statement.
func load(tx *Tx, from *backup.Reader, tables []backup.Table) (backup.Summary, error) {
	var into string
	var batch [][]any
	var size int
	flush := func() error {
		err := tx.insert(into, batch)
		batch, size = batch[:0], 0
		return err
	}
	begin := func(t backup.Table) error {
		if len(tables) == 0 || t.Name != tables[0].Name || !slices.Equal(t.Columns, tables[0].Columns) {
			return fmt.Errorf("%w: its table %.40q is not as schema version %d has it", backup.ErrDamaged, t.Name, from.Schema)
		}
		if err := flush(); err != nil {
			return err
		}
		into, tables = t.Name+" ("+strings.Join(t.Columns, ", ")+")", tables[1:]
		return tx.do(`DELETE FROM ` + t.Name) // what a migration put there
	}
	summary, err := from.Each(begin, func(row []any) error {
		for _, value := range row {
			text, _ := value.(string)
			data, _ := value.([]byte)
			size += len(text) + len(data)
		}
		if batch = append(batch, row); len(batch) < restoreRows && size < restoreBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return summary, err
	}
	if len(tables) > 0 {
		return summary, fmt.Errorf("%w: it lacks the table %s", backup.ErrDamaged, tables[0].Name)
	}
	return summary, flush()
}

// advanceCounters moves Postgres's identity columns past their rows, which
// SQLite does by itself.
func (l Location) advanceCounters(tx *Tx) error {
	if l.Postgres == "" {
		return nil
	}
	// Only this transaction's own tables: the schema may hold others'.
	statements, err := all(tx.Reader, single[string], `SELECT format('SELECT setval(pg_get_serial_sequence(%L, %L), greatest(max(%I), 1)) FROM %s',
		attrelid::regclass, attname, attname, attrelid::regclass) FROM pg_attribute WHERE attidentity <> '' AND xmin = pg_current_xact_id()::xid`)
	for i := 0; err == nil && i < len(statements); i++ {
		err = tx.do(statements[i])
	}
	return err
}
