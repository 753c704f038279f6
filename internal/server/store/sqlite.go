package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

const (
	// maxJobs bounds how long a stop can wait behind one commit.
	maxJobs = 128
	// backgroundTurn does the same for jobs that are large each.
	backgroundTurn = 2 * time.Millisecond
	sqliteReaders  = 8
	// Without fullfsync, macOS reports a sync that is still in the drive's cache.
	sqlitePragmas  = "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=temp_store(MEMORY)"
	sqliteWriteSet = "&_pragma=cache_size(-32768)&_pragma=wal_autocheckpoint(10000)"
)

var errClosed = errors.New("the store is closed")

// sqlite has a pool of readers and one writer, which commits all transactions
// that are waiting with a single sync.
type sqlite struct {
	*prepared
	readers, writers *sql.DB
	conn             *sql.Conn
	writer           *prepared

	queues  [background + 1]chan *job
	closing chan struct{}
	writing sync.WaitGroup
}

type job struct {
	fn   func(*Tx) error
	err  error
	done chan struct{}
}

// OpenSQLite opens or creates a database file that only its owner can read.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Closing a descriptor drops the process's locks on that file, so an
	// existing database is left for SQLite alone to open.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // empty
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: sqlitePragmas}
	// sql.Open fails only for an unknown driver.
	readers, _ := sql.Open("sqlite", name.String()+"&_pragma=query_only(1)")
	writers, _ := sql.Open("sqlite", name.String()+sqliteWriteSet)
	readers.SetMaxOpenConns(sqliteReaders)
	readers.SetMaxIdleConns(sqliteReaders)
	s := &sqlite{prepared: &prepared{on: readers}, readers: readers, writers: writers, closing: make(chan struct{})}
	if err = migrate(ctx, writers, goose.DialectSQLite3); err == nil {
		s.conn, err = writers.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), readers.Close(), writers.Close())
	}
	s.writer = &prepared{on: s.conn}
	for m := range s.queues {
		s.queues[m] = make(chan *job)
	}
	s.writing.Go(s.write)
	return newStore(s, "main"), nil
}

func (s *sqlite) Close() error {
	close(s.closing)
	s.writing.Wait()
	return errors.Join(s.close(), s.readers.Close(), s.writer.close(), s.conn.Close(), s.writers.Close())
}

func (s *sqlite) transact(ctx context.Context, m mode, fn func(*Tx) error) error {
	j := &job{fn: fn, done: make(chan struct{})}
	select {
	case s.queues[m] <- j:
		<-j.done
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closing:
		return errClosed
	}
}

// write never mixes modes in a batch, so a Shared transaction sees no stop that
// could still be rolled back. Each mode gets an even chance to go next.
func (s *sqlite) write() {
	for {
		select {
		case j := <-s.queues[shared]:
			s.commit(shared, j)
		case j := <-s.queues[exclusive]:
			s.commit(exclusive, j)
		case j := <-s.queues[control]:
			s.commit(control, j)
		case j := <-s.queues[background]:
			s.commit(background, j)
		case <-s.closing:
			return
		}
	}
}

// commit runs a job, and with it those of its mode that are waiting by then.
func (s *sqlite) commit(m mode, first *job) {
	// One caller's cancellation must not interrupt the others' statements.
	tx := newTx(context.Background(), s.writer, m)
	batch, began := []*job{first}, time.Now()
	err := tx.do("BEGIN IMMEDIATE")
	for i := 0; err == nil && i < len(batch); i++ {
		if err = batch[i].run(tx, i > 0); err == nil && len(batch) < maxJobs && (m != background || time.Since(began) < backgroundTurn) {
			batch = s.gather(batch, m)
		}
	}
	if err == nil {
		err = tx.do("COMMIT")
	}
	if err != nil {
		_ = tx.do("ROLLBACK") // fails if SQLite has rolled back already
	}
	for _, j := range batch {
		if j.err == nil {
			j.err = err
		}
		close(j.done)
	}
}

// gather adds a waiting job to a batch. If there is none it yields once, so that
// requests which only lack a processor can share this commit's sync.
func (s *sqlite) gather(batch []*job, m mode) []*job {
	for yielded := false; ; yielded = true {
		select {
		case next := <-s.queues[m]:
			return append(batch, next)
		default:
		}
		if yielded {
			return batch
		}
		runtime.Gosched()
	}
}

// run returns an error only if the whole batch is lost. The first job needs no
// savepoint, which would copy each page that it changes.
func (j *job) run(tx *Tx, afterOthers bool) error {
	if !afterOthers {
		j.call(tx)
		return j.err
	}
	if err := tx.do("SAVEPOINT job"); err != nil {
		return err
	}
	if j.call(tx); j.err != nil {
		if err := tx.do("ROLLBACK TO job"); err != nil {
			return err
		}
	}
	return tx.do("RELEASE job")
}

func (j *job) call(tx *Tx) {
	defer func() {
		if cause := recover(); cause != nil {
			j.err = fmt.Errorf("a transaction panicked: %v", cause)
		}
	}()
	j.err = j.fn(tx)
}

// prepared compiles each statement once. Statements come from a fixed set, with
// all values as arguments, so the cache is bounded.
type prepared struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	statements sync.Map
}

func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	cached, ok := p.statements.Load(query)
	if !ok {
		statement, err := p.on.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if cached, ok = p.statements.LoadOrStore(query, statement); ok {
			_ = statement.Close() // another goroutine was first
		}
	}
	return cached.(*sql.Stmt), nil
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(ctx, args...)
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, args...)
}

func (p *prepared) close() (err error) {
	for _, statement := range p.statements.Range {
		err = errors.Join(err, statement.(*sql.Stmt).Close())
	}
	return err
}
