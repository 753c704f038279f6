package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/mandat/mandat/internal/server/backup"
)

// Location is a database, for work that must neither create nor migrate it: a
// Postgres URL, or else a SQLite file.
type Location struct{ Postgres, File string }

func (l Location) dialect() goose.Dialect {
	if l.Postgres != "" {
		return goose.DialectPostgres
	}
	return goose.DialectSQLite3
}

func (l Location) connect() (*sql.DB, error) {
	if l.Postgres != "" {
		config, err := parsePostgres(l.Postgres)
		if err != nil {
			return nil, err
		}
		return pool(config, 1), nil
	}
	path, err := filepath.Abs(l.File)
	if err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&_pragma=fullfsync(1)&_pragma=busy_timeout(10000)&_pragma=cache_size(-32768)"}
	return sql.Open("sqlite", name.String())
}

// within runs fn in a transaction that sees one snapshot, and commits it.
func (l Location) within(ctx context.Context, readOnly bool, fn func(*sql.Tx) error) error {
	db, err := l.connect()
	if err != nil {
		return err
	}
	defer db.Close()
	options := &sql.TxOptions{ReadOnly: readOnly}
	if l.Postgres != "" {
		options.Isolation = sql.LevelRepeatableRead
	}
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// schema returns the number of a database's last migration, or zero.
func (l Location) schema(r Reader) (int64, error) {
	exists := `SELECT count(*) FROM sqlite_schema WHERE name = $1`
	if l.Postgres != "" {
		exists = `SELECT count(to_regclass($1))`
	}
	if count, err := one(r, single[int], exists, versionTable); err != nil || count == 0 {
		return 0, err
	}
	return one(r, single[int64], `SELECT coalesce(max(version_id), 0) FROM `+versionTable)
}

// ErrEmpty says that a database holds no authority.
var ErrEmpty = errors.New("no authority has used this database")

// Check returns ErrEmpty unless the database has been migrated before.
func (l Location) Check(ctx context.Context) error {
	return l.within(ctx, true, func(tx *sql.Tx) error {
		schema, err := l.schema(Reader{ctx: ctx, run: tx})
		if err == nil && schema == 0 {
			return ErrEmpty
		}
		return err
	})
}

// Backup writes every table as of one instant, while replicas go on working.
func (l Location) Backup(ctx context.Context, to io.Writer) (summary backup.Summary, err error) {
	err = l.within(ctx, true, func(tx *sql.Tx) error {
		r, taken := Reader{ctx: ctx, run: tx}, time.Now()
		schema, err := l.schema(r)
		if err != nil {
			return err
		}
		if schema == 0 {
			return ErrEmpty
		}
		tables, err := tablesOf(ctx, "database", schema)
		if err != nil {
			return err
		}
		w := backup.NewWriter(to, schema, taken)
		for _, t := range tables {
			if err := dump(r, t, w); err != nil {
				return fmt.Errorf("back up the table %s: %w", t.Name, err)
			}
		}
		summary, err = w.Close()
		return err
	})
	return summary, err
}

func dump(r Reader, t backup.Table, w *backup.Writer) error {
	rows, err := r.run.QueryContext(r.ctx, `SELECT `+strings.Join(t.Columns, ", ")+` FROM `+t.Name)
	if err != nil {
		return err
	}
	defer rows.Close()
	values, targets := make([]any, len(t.Columns)), make([]any, len(t.Columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for w.Table(t); rows.Next(); {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := w.Row(values); err != nil {
			return err
		}
	}
	return rows.Err()
}

// tablesOf finds the tables of a schema version by running its migrations in
// memory, so that no list of them has to be kept.
func tablesOf(ctx context.Context, what string, schema int64) ([]backup.Table, error) {
	steps, err := readMigrations(goose.DialectSQLite3)
	if err != nil {
		return nil, err
	}
	if known := steps[len(steps)-1].version; schema > known {
		return nil, errNewer(what, schema, known)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have its own
	tx := newTx(ctx, db, exclusive)
	for _, step := range steps {
		if step.version <= schema {
			if err := tx.do(step.text); err != nil {
				return nil, err
			}
		}
	}
	names, err := all(tx.Reader, single[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid`)
	tables := make([]backup.Table, len(names))
	for i := 0; err == nil && i < len(names); i++ {
		tables[i].Name = names[i]
		tables[i].Columns, err = all(tx.Reader, single[string], `SELECT name FROM pragma_table_info($1) ORDER BY cid`, names[i])
	}
	return tables, err
}
