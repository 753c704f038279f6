package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// commitDurably keeps a session from acknowledging what a crash, or a failover to
// a synchronous standby, would lose. It holds whatever the server is reloaded with.
func commitDurably(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SELECT set_config('synchronous_commit', CASE WHEN was IN ('off', 'local') THEN 'on' ELSE was END, false)
		FROM current_setting('synchronous_commit') was`)
	return err
}

// If someone cancels a commit's wait for a synchronous standby, Postgres reports
// success, with only a warning from this function of its own.
const standbyWait = "SyncRepWaitForLSN"

func noteUnreplicated(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == standbyWait {
		conn.CustomData()[standbyWait] = true
	}
}

// checkReplicated fails once after each such warning.
func checkReplicated(driverConn any) error {
	notes := driverConn.(*stdlib.Conn).Conn().PgConn().CustomData()
	if notes[standbyWait] == nil {
		return nil
	}
	delete(notes, standbyWait)
	return errors.New("the commit's wait for a synchronous standby was cancelled")
}
