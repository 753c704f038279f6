// Package store keeps the authority's records in SQLite or Postgres, with one
// set of queries. Package authority decides, but relies on the rules that need SQL:
//
//   - No [Store.Shared] transaction overlaps a [Store.Exclusive] one.
//   - [Tx.Use] accepts an id once.
//   - A stop's row is kept for good. [Reader.Stops] leaves it out only once its
//     until has passed, and [Reader.LastEnd] knows the end of every row that it kills.
//   - An event is stored if and only if its transaction is.
//   - A reader from [Store.ReadFor] finds only what is one person's.
//
// A query should leave a planner one index to choose. To that end it writes a
// column as an expression, such as "ends + 0", which hides it from the others.
//
// A transaction's function may be called from another goroutine, and a commit
// that reports failure may still have been stored.
package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/mandat/mandat/internal/wire/intake"
)

// ErrNotFound says that no row matched.
var ErrNotFound = errors.New("not found")

// Found tells a missing row from a failure.
func Found(err error) (bool, error) {
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Time reads a column of Unix milliseconds.
func Time(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// Store is safe for concurrent use.
type Store struct {
	backend
	// schema has the tables, and the pools the places of confined queries.
	schema           string
	people, searches *intake.Pool
}

func newStore(b backend, schema string) *Store {
	return &Store{b, schema, intake.NewPool(confinedPlaces, confinedTimeout), intake.NewPool(searchPlaces, confinedTimeout)}
}

type backend interface {
	runner
	transact(ctx context.Context, m mode, fn func(*Tx) error) error
	Close() error
}

// runner runs statements, in a transaction or outside one.
type runner interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

type mode int

const (
	shared mode = iota
	exclusive
	control
	background
)

// Read returns a reader of what is committed, each query on its own.
func (s *Store) Read(ctx context.Context) Reader { return Reader{ctx: ctx, run: s.backend} }

// Shared runs agents' work, such as issuing. No Exclusive transaction commits
// while it runs. It is durable once it returns nil, and undone if fn fails.
func (s *Store) Shared(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, shared, fn)
}

// Exclusive runs a change to what Shared transactions rely on: stops, parties
// and keys.
func (s *Store) Exclusive(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, exclusive, fn)
}

// Control runs the authority's own upkeep, such as leases. It excludes nothing,
// and does not queue for a connection behind agents' work.
func (s *Store) Control(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, control, fn)
}

// Background runs bulk work for the log. It excludes nothing, and takes short
// turns, so that stops and leases never wait long behind it.
func (s *Store) Background(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, background, fn)
}

// Reader has the queries.
type Reader struct {
	ctx context.Context
	run runner
	// state remembers the state row where no Exclusive transaction can change it.
	state *State
	usual usual // see [Tx.Foresee]
	// Tentative is set in an Exclusive transaction: what it reads of stops,
	// parties and keys may yet be rolled back, and must not be cached.
	Tentative bool
}

// Tx has the queries and the changes.
type Tx struct{ Reader }

func newTx(ctx context.Context, run runner, m mode) *Tx {
	tx := &Tx{Reader{ctx: ctx, run: run, Tentative: m == exclusive}}
	if m == shared {
		tx.state = &State{}
	}
	return tx
}

// remote reports whether each statement is a round trip to Postgres.
func (tx *Tx) remote() bool {
	_, local := tx.run.(*prepared)
	return !local
}

// exec returns the number of rows changed.
func (tx *Tx) exec(query string, args ...any) (int64, error) {
	result, err := tx.run.ExecContext(tx.ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (tx *Tx) do(query string, args ...any) error {
	_, err := tx.run.ExecContext(tx.ctx, query, args...)
	return err
}

// all reads every row into a T, whose fields says where the columns go.
func all[T any](r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	found, _, err := upTo(r, fields, func(*T) bool { return false }, query, args...)
	return found, err
}

// upTo is all, but ends after the row that makes it full. It reports whether more followed.
func upTo[T any](r Reader, fields func(*T) []any, full func(*T) bool, query string, args ...any) (found []T, cut bool, err error) {
	filled := false
	err = each(r, fields, func(row *T) error {
		if filled {
			return errFull
		}
		found, filled = append(found, *row), full(row)
		return nil
	}, query, args...)
	if errors.Is(err, errFull) {
		return found, true, nil
	} else if err != nil {
		return nil, false, err
	}
	return found, false, nil
}

var errFull = errors.New("the page is full")

// each visits the rows one at a time, until the first error.
func each[T any](r Reader, fields func(*T) []any, visit func(*T) error, query string, args ...any) error {
	if c, ok := r.run.(confined); ok {
		return c.inTurn(r.ctx, func(ctx context.Context) error { return scan(ctx, c, fields, visit, query, args) })
	}
	return scan(r.ctx, r.run, fields, visit, query, args)
}

func scan[T any](ctx context.Context, run runner, fields func(*T) []any, visit func(*T) error, query string, args []any) error {
	rows, err := run.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return err
		}
		if err := visit(&row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// one reads the first row, or returns ErrNotFound.
func one[T any](r Reader, fields func(*T) []any, query string, args ...any) (T, error) {
	found, err := all(r, fields, query, args...)
	if err == nil && len(found) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return *new(T), err
	}
	return found[0], nil
}

// single is the fields function of a query with one column.
func single[T any](value *T) []any { return []any{value} }

// flag stores a bool as a number, which both databases read alike.
func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
