package store

import (
	"context"
	"errors"
	"slices"

	"github.com/mandat/mandat/internal/wire/event"
)

// MayPack reports whether no older replica is left, which cannot read packs. If not, it returns the process ids
// of the Postgres sessions that may be one's. None can start again either, so a yes holds for good.
func (s *Store) MayPack(ctx context.Context) (may bool, older []int64, err error) {
	r := s.Read(ctx)
	if held, err := one(r, single[int], `SELECT held FROM packing`); err != nil || held == 0 {
		return err == nil, nil, err
	}
	if _, remote := s.backend.(*postgres); remote {
		// A young session cannot tell: the server may have just come back, and an older replica not yet.
		found, err := all(r, func(f *[2]int64) []any { return []any{&f[0], &f[1]} }, `SELECT pid, pg_backend_pid() FROM pg_stat_activity a
			WHERE datname = current_database() AND usename = session_user AND application_name = current_setting('application_name')
			AND backend_type = 'client backend' AND CASE WHEN pid = pg_backend_pid() THEN backend_start > now() - interval '2 s'
			ELSE NOT EXISTS (SELECT 1 FROM pg_locks l WHERE l.pid = a.pid AND locktype = 'advisory' AND objsubid = 2 AND classid = $1) END
			ORDER BY pid`, readsPacksLock)
		for _, f := range found {
			if f[0] != f[1] {
				older = append(older, f[0])
			}
		}
		if err != nil || len(found) > 0 {
			return false, older, err
		}
	}
	err = s.Background(ctx, func(tx *Tx) error { return tx.do(`UPDATE packing SET held = 0`) })
	return err == nil, nil, err
}

// Loose is the decisions and delegations that are not packed yet, in a range of positions.
type Loose struct {
	From, Until int64
	Entries     []Entry
}

const packable = `e.position >= $1 AND e.position < $2 AND e.kind || '' IN ('decision', 'delegation')`

// NextLoose looks among the next count loose entries. While there are fewer, its range is empty.
func (r Reader) NextLoose(count int) (l Loose, err error) {
	l, err = one(r, func(l *Loose) []any { return []any{&l.From, &l.Until} }, `SELECT p.position,
		coalesce((SELECT e.position + 1 FROM entries e WHERE e.position >= p.position ORDER BY e.position LIMIT 1 OFFSET $1), p.position) FROM packing p`, count-1)
	if err != nil || l.From == l.Until {
		return l, err
	}
	var cut bool
	fields := func(e *Entry) []any { return append(entryFields(e)[:entryColumns], &e.Micros) }
	l.Entries, cut, err = page(r, fields, `SELECT `+selectedOfEntry+`, e.micros FROM entries e WHERE `+packable+` ORDER BY e.position`, l.From, l.Until)
	if cut {
		l.Until = l.Entries[len(l.Entries)-1].Position + 1
	}
	return l, err
}

var errOvertaken = errors.New("the entries have changed since they were read")

// Pack moves loose entries into packs. It does nothing if another replica, or retention, was there first.
func (s *Store) Pack(ctx context.Context, l Loose) error {
	packs, _ := Packs(l.Entries, 1)
	err := s.Background(ctx, func(tx *Tx) error {
		if won, err := tx.exec(`UPDATE packing SET position = $2 WHERE position = $1`, l.From, l.Until); err != nil || won == 0 {
			return err
		}
		taken, err := all(tx.Reader, func(e *Entry) []any { return []any{&e.Position, &e.Verdict} },
			`DELETE FROM entries AS e WHERE `+packable+` RETURNING position, verdict`, l.From, l.Until)
		if err != nil {
			return err
		} else if len(taken) != len(l.Entries) {
			return errOvertaken
		}
		for _, now := range taken {
			if now.Verdict == event.Overruled && !slices.ContainsFunc(l.Entries, func(e Entry) bool { return e.Position == now.Position && e.Verdict == now.Verdict }) {
				return errOvertaken
			}
		}
		return tx.addPacks(packs)
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}
