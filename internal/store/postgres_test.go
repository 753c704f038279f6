package store

import (
	"context"
	"errors"
	"testing"
	"time"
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

func testAccountTurn(t *testing.T, open opener) {
	s := open.must(t)
	end, err := s.AccountTurn(t.Context(), "a")
	noError(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := s.AccountTurn(brief, "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a second turn: %v", err)
	}
	end()
	_, err = s.AccountTurn(t.Context(), "a")
	noError(t, err)
}
