package store

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
)

func testHangUp(t *testing.T, open opener) {
	s := open.must(t)
	var sessions []int
	for range 2 {
		ctx, hangUp := context.WithCancel(t.Context())
		err := s.Shared(ctx, func(tx *Tx) error {
			hangUp()
			session, err := one(tx.Reader, single[int], `SELECT pg_backend_pid()`)
			sessions = append(sessions, session)
			if err == nil {
				_, err = tx.Use([16]byte{1}, time.Now())
			}
			return err
		})
		if hangUp(); !errors.Is(err, context.Canceled) {
			t.Fatalf("a transaction without a caller ended in %v", err)
		}
	}
	if sessions[0] == 0 || sessions[0] != sessions[1] {
		t.Errorf("the transactions ran in the sessions %v", sessions)
	}
	if !useID(t, s, 1, nil) {
		t.Error("a transaction without a caller was stored")
	}
}

func testStandby(t *testing.T, open opener) {
	noError(t, open.must(t).Control(t.Context(), func(tx *Tx) error {
		return tx.do(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database()); END $$`)
	}))
	s, err := open(t.Context())
	if err == nil {
		noError(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), "read only") {
		t.Errorf("a database that takes no writes: %v", err)
	}
}

func testDurableCommits(t *testing.T, open opener) {
	for set, want := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
		noError(t, open.must(t).Control(t.Context(), func(tx *Tx) error {
			return tx.do(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = ` + set + `', current_database()); END $$`)
		}))
		noError(t, open.must(t).Shared(t.Context(), func(tx *Tx) error {
			got, err := one(tx.Reader, single[string], `SHOW synchronous_commit`)
			if got != want {
				t.Errorf("with the database's %q, a session has %q", set, got)
			}
			return err
		}))
	}
}

func TestACommitThatNoStandbyHasFails(t *testing.T) {
	url := testenv.Postgres(t).URL
	s := opener(func(ctx context.Context) (*Store, error) { return OpenPostgres(ctx, url) }).must(t)
	run := func(statement string) { noError(t, e(s.ExecContext(t.Context(), statement))) }
	run(`ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
	run(`SELECT pg_reload_conf()`)
	var id byte
	testenv.Eventually(t, "a commit to wait, and fail when that is cancelled", func() bool {
		id++
		committed := make(chan error, 1)
		go func() {
			committed <- s.Exclusive(t.Context(), func(tx *Tx) error { return e(tx.Use([16]byte{id}, time.Now())) })
		}()
		for len(committed) == 0 {
			run(`SELECT pg_cancel_backend(pid), pg_sleep(0.1) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		}
		err := <-committed
		return err != nil && strings.Contains(err.Error(), "standby")
	})
}

func TestErrorsHoldNoPartOfAPassword(t *testing.T) {
	// The password follows the user's name, which is a host once a slash ends it.
	at := testenv.FreeAddr(t)
	for _, url := range []string{
		"postgres://mandat:hunter2@" + at + "/db",
		"postgres://" + at + "/hunter2@" + at + "/db",
		"postgres://mandat:x@" + at + "/hunter2@" + at + "/db",
		"postgres://mandat:hunter2%zz@" + at + "/db",
	} {
		if _, err := OpenPostgres(t.Context(), url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
