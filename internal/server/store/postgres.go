package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
)

const (
	agentConnections   = 16
	controlConnections = 8
	connectTimeout     = 5 * time.Second
	// idleLimit is how long a frozen replica's transaction can keep its locks.
	idleLimit = "3s"
	// hangUpGrace lets a transaction whose caller has gone end in good order. To
	// interrupt it costs its connection, and making new ones feeds an overload.
	hangUpGrace = 2 * time.Second
	// issueLock is "mandat" in ASCII. A waiting exclusive advisory lock holds
	// back new shared ones; with FOR SHARE, issuing would starve a revocation.
	issueLock int64 = 0x6d616e646174
	// readsPacksLock is "pack". Every session shares it, which tells it from an older replica's.
	readsPacksLock = 0x7061636b
)

// postgres has two pools, so that a flood of agents leaves connections for
// leases and operators.
type postgres struct {
	*sql.DB
	agents *sql.DB
	// exclusiveTurn queues Exclusive transactions here. Waiting for the lock in
	// Postgres, a crowd of them would hold every connection that leases need.
	exclusiveTurn *semaphore.Weighted
}

// OpenPostgres opens the primary at a connection URL, and migrates it.
func OpenPostgres(ctx context.Context, url string) (*Store, error) {
	config, err := parsePostgres(url)
	if err != nil {
		return nil, err
	}
	// A standby may lack a stop. Of several hosts, this finds the primary.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	config.OnNotice, config.RuntimeParams["client_min_messages"] = noteUnreplicated, "warning"
	config.RuntimeParams["idle_in_transaction_session_timeout"] = idleLimit
	// The queries are written as nested loops over indexes. The planner cannot tell
	// how few rows a subtree's range of paths holds, and would read all delegations
	// for one stop. A scan that is the only plan then looks dear, which must not set
	// off compiling.
	for _, feature := range []string{"enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "enable_material", "jit"} {
		config.RuntimeParams[feature] = "off"
	}
	p := &postgres{DB: pool(config, controlConnections), agents: pool(config, agentConnections), exclusiveTurn: semaphore.NewWeighted(1)}
	var schema string
	if err = migrate(ctx, p.DB, goose.DialectPostgres); err == nil {
		err = p.QueryRowContext(ctx, `SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'delegations'::regclass`).Scan(&schema)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open Postgres: %w", err), p.Close())
	}
	return newStore(p, schema), nil
}

// strayAt finds a URL in which a piece of the password would be taken for the
// host or the database, which errors name.
var strayAt = regexp.MustCompile(`^postgres(ql)?://.*[@/].*@`)

func parsePostgres(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || strayAt.MatchString(url) { // err can quote the password
		return nil, errors.New("the Postgres URL is malformed, or names a file that cannot be read: " +
			"expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any other @ or / percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	return config, nil
}

func pool(config *pgx.ConnConfig, size int) *sql.DB {
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SELECT pg_advisory_lock_shared($1, 0)`, readsPacksLock)
		return cmp.Or(err, commitDurably(ctx, conn))
	}))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

func (p *postgres) Close() error { return errors.Join(p.DB.Close(), p.agents.Close()) }

func (p *postgres) transact(ctx context.Context, m mode, fn func(*Tx) error) error {
	db := p.DB
	if m == shared || m == background {
		db = p.agents
	}
	if m == exclusive {
		if err := p.exclusiveTurn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer p.exclusiveTurn.Release(1)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	lasting, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(hangUpGrace, interrupt) })()

	// Each statement must see what was committed before the lock was granted.
	sqlTx, err := conn.BeginTx(lasting, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = sqlTx.Rollback() }() // does nothing after a commit
	tx := newTx(lasting, sqlTx, m)
	switch m {
	case shared:
		err = tx.do("SELECT pg_advisory_xact_lock_shared($1)", issueLock)
	case exclusive:
		err = tx.do("SELECT pg_advisory_xact_lock($1)", issueLock)
	case control, background:
	}
	if err == nil {
		err = fn(tx)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := sqlTx.Commit(); err != nil {
		return err
	}
	return conn.Raw(checkReplicated)
}
