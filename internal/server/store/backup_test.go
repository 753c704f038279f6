package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/backup"
	"github.com/mandat/mandat/internal/test/testenv"
)

func TestBackup(t *testing.T) {
	file := func(t *testing.T) Location {
		path := filepath.Join(t.TempDir(), "a ?#%20 é.db")
		noError(t, os.WriteFile(path, nil, 0o600))
		return Location{File: path}
	}
	suite := func(t *testing.T, empty func(*testing.T) Location) {
		t.Run("every table makes the round trip", func(t *testing.T) { testRoundTrip(t, file(t), empty(t), file(t)) })
		t.Run("short rows read back whole", func(t *testing.T) { testRestoredRows(t, file(t), empty(t)) })
		t.Run("an older schema is migrated", func(t *testing.T) { testOlderBackup(t, empty(t), empty(t)) })
		t.Run("a refusal changes nothing", func(t *testing.T) { testRefusedRestore(t, empty(t), empty(t)) })
		t.Run("it is of one instant", func(t *testing.T) { testSnapshot(t, empty(t), file(t)) })
	}
	t.Run("sqlite", func(t *testing.T) { suite(t, file) })
	t.Run("postgres", func(t *testing.T) {
		suite(t, func(t *testing.T) Location { return Location{Postgres: testenv.Database(t)} })
	})
}

func (l Location) open(t *testing.T) *Store {
	t.Helper()
	return opener(func(ctx context.Context) (*Store, error) {
		if l.Postgres != "" {
			return OpenPostgres(ctx, l.Postgres)
		}
		return OpenSQLite(ctx, l.File)
	}).must(t)
}

func (l Location) run(t *testing.T, fn func(*Tx)) {
	t.Helper()
	noError(t, l.within(t.Context(), false, func(tx *sql.Tx) error {
		fn(newTx(t.Context(), tx, exclusive))
		return nil
	}))
}

func (l Location) backup(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := l.Backup(t.Context(), &file)
	noError(t, err)
	return file.Bytes()
}

func (l Location) restore(t *testing.T, file []byte, finish error) error {
	from, err := backup.NewReader(bytes.NewReader(file))
	if err == nil {
		_, err = l.Restore(t.Context(), from, func(*Tx) error { return finish })
	}
	return err
}

// tables asks the database itself, as a backup does not.
func (l Location) tables(t *testing.T, tx *Tx) []string {
	query := `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('sqlite_sequence', $1) ORDER BY 1`
	if l.Postgres != "" {
		query = `SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> $1 ORDER BY 1`
	}
	names, err := all(tx.Reader, single[string], query, versionTable)
	noError(t, err)
	return names
}

// fill puts a row of awkward values in every table of a SQLite database.
func (l Location) fill(t *testing.T) {
	l.run(t, func(tx *Tx) {
		for _, table := range l.tables(t, tx) {
			types, err := all(tx.Reader, single[string], `SELECT CASE WHEN name = 'id' AND type = 'INTEGER' THEN 'one'
				WHEN name = 'sealed' THEN 'empty' WHEN "notnull" + pk = 0 THEN 'null' ELSE type END FROM pragma_table_info($1)`, table)
			noError(t, err)
			var row []any
			for _, kind := range types {
				row = append(row, map[string]any{
					"one": 1, "INT": math.MaxInt32, "empty": []byte{}, "INTEGER": math.MaxInt64 - 9, "TEXT": "'\"\n\\é😀 " + table, "BLOB": []byte{0, 255, '\n'},
				}[kind])
			}
			noError(t, errors.Join(tx.do(`DELETE FROM `+table), tx.insert(table, [][]any{row})))
		}
	})
}

func (l Location) contents(t *testing.T) (lines []string) {
	l.run(t, func(tx *Tx) {
		for _, table := range l.tables(t, tx) {
			rows, err := tx.run.QueryContext(t.Context(), `SELECT * FROM `+table)
			noError(t, err)
			columns, _ := rows.Columns()
			for rows.Next() {
				row := make([]any, len(columns))
				for i := range row {
					row[i] = new(any)
				}
				noError(t, rows.Scan(row...))
				for i, value := range row {
					lines = append(lines, fmt.Sprintf("%s.%s %T %v", table, columns[i], *value.(*any), *value.(*any)))
				}
			}
			noError(t, errors.Join(rows.Err(), rows.Close()))
		}
	})
	return lines
}

func testRoundTrip(t *testing.T, first, second, third Location) {
	first.open(t)
	first.fill(t)
	noError(t, second.restore(t, first.backup(t), nil))
	s := second.open(t)
	noError(t, third.restore(t, second.backup(t), nil))
	want := first.contents(t)
	for _, got := range [][]string{second.contents(t), third.contents(t)} {
		if !slices.Equal(got, want) || len(want) < 100 {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	noError(t, s.Control(t.Context(), func(tx *Tx) error { return tx.Enqueue(Encoded{{"later"}}) }))
	if queue, err := s.Read(t.Context()).Queue(2); err != nil || queue[1].Body != "later" {
		t.Errorf("a new event does not follow the restored ones: %v, %v", queue, err)
	}
}

func testOlderBackup(t *testing.T, old, restored Location) {
	noError(t, old.within(t.Context(), false, func(tx *sql.Tx) error { return old.migrateWithin(t.Context(), tx, 0, 1) }))
	old.run(t, func(tx *Tx) {
		noError(t, tx.do(`INSERT INTO signing_keys VALUES ('kid', 'token', $1, $1, 1)`, []byte{1}))
	})
	noError(t, restored.restore(t, old.backup(t), nil))
	if keys, err := restored.open(t).Read(t.Context()).Keys("token"); err != nil || len(keys) != 1 || keys[0].State != "signing" {
		t.Errorf("%+v, %v", keys, err)
	}
	old.run(t, func(tx *Tx) {
		if schema, err := old.schema(tx.Reader); schema != 1 {
			t.Errorf("the backup left schema %d, %v", schema, err)
		}
	})
}

func testRefusedRestore(t *testing.T, used, empty Location) {
	used.open(t)
	good := used.backup(t)
	written := func(schema int64, tables ...backup.Table) []byte {
		var file bytes.Buffer
		w := backup.NewWriter(&file, schema, time.Now())
		for _, table := range tables {
			w.Table(table)
		}
		_, err := w.Close()
		noError(t, err)
		return file.Bytes()
	}
	for want, err := range map[string]error{
		"cut short":       empty.restore(t, good[:len(good)-1], nil),
		"upgrade mandat":  empty.restore(t, written(9999), nil),
		"lacks the table": empty.restore(t, written(1), nil),
		"is not as":       empty.restore(t, written(1, backup.Table{Name: "other", Columns: []string{"x"}}), nil),
		"wrong secret":    empty.restore(t, good, errors.New("wrong secret")),
		"not empty":       used.restore(t, good, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	empty.run(t, func(tx *Tx) {
		if left := empty.tables(t, tx); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	if _, err := empty.Backup(t.Context(), io.Discard); !errors.Is(err, ErrEmpty) {
		t.Errorf("a backup of nothing: %v", err)
	}
	used.run(t, func(tx *Tx) {
		noError(t, tx.do(`INSERT INTO `+versionTable+` (version_id, is_applied) VALUES (9999, true)`))
	})
	if _, err := used.Backup(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "upgrade mandat") {
		t.Errorf("a backup of a newer database: %v", err)
	}
}

// interrupted calls a function at its first write.
type interrupted struct {
	bytes.Buffer
	by func()
}

func (w *interrupted) Write(data []byte) (int, error) {
	if w.Len() == 0 {
		w.by()
	}
	return w.Buffer.Write(data)
}

func testSnapshot(t *testing.T, live, restored Location) {
	s := live.open(t)
	// Enough of an early table that the backup writes before it reads the events.
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise) // it never fails
	noError(t, s.Exclusive(t.Context(), func(tx *Tx) error { return tx.AddKey(Key{ID: "k", Public: noise, Sealed: noise}) }))
	file := &interrupted{by: func() {
		noError(t, s.Exclusive(t.Context(), func(tx *Tx) error { return tx.Enqueue(Encoded{{"meanwhile"}}) }))
	}}
	_, err := live.Backup(t.Context(), file)
	noError(t, errors.Join(err, restored.restore(t, file.Bytes(), nil)))
	if queue, err := restored.open(t).Read(t.Context()).Queue(1); err != nil || len(queue) != 0 {
		t.Errorf("the backup holds a later commit: %v, %v", queue, err)
	}
}
