package store

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/mandat/mandat/internal/server/pack"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
)

// withCalls stores loose, allowed decisions with these ids.
func withCalls(t *testing.T, ids ...string) *Store {
	s := opener(func(ctx context.Context) (*Store, error) { return OpenSQLite(ctx, filepath.Join(t.TempDir(), "db")) }).must(t)
	var entries []Entry
	for i, id := range ids {
		entries = append(entries, Entry{
			Position: int64(i), Topic: event.Topic{Kind: event.KindDecision, ID: id, Delegation: "hers", Subject: id, Verifier: "files", Verdict: event.Allowed},
			Micros: 1, Body: `{"decision":{"id":"` + id + `","verifier":"files"}}`,
		})
	}
	noError(t, s.Background(t.Context(), func(tx *Tx) error { return e(tx.Extend(Run{Hashes: []byte{}}, entries, nil)) }))
	return s
}

func packNext(t *testing.T, s *Store, count int) {
	loose, err := s.Read(t.Context()).NextLoose(count)
	noError(t, errors.Join(err, s.Pack(t.Context(), loose)))
}

// withPack stores them in one pack.
func withPack(t *testing.T, ids ...string) *Store {
	s := withCalls(t, ids...)
	packNext(t, s, len(ids))
	return s
}

// meddled does something before each query.
type meddled struct {
	runner
	before func()
}

func (i meddled) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	i.before()
	return i.runner.QueryContext(ctx, query, args...)
}

func TestAReadFindsEachEntryOnceThoughOneIsPackedBeforeEveryQuery(t *testing.T) {
	ids := slices.Repeat([]string{"a"}, 12)
	for name, read := range map[string]func(Reader) ([]Entry, bool, error){
		"search": func(r Reader) ([]Entry, bool, error) { return r.Search(Search{Size: 99, Limit: 99}) },
		"bodies": func(r Reader) ([]Entry, bool, error) { return r.Bodies(0, 99) },
		"id":     func(r Reader) ([]Entry, bool, error) { found, err := r.EntriesOf("a", 99); return found, false, err },
	} {
		s := withCalls(t, ids...)
		found, more, err := read(Reader{ctx: t.Context(), run: meddled{s.backend, func() { packNext(t, s, 1) }}})
		if err != nil || more || len(found) != len(ids) {
			t.Errorf("%s: %d entries, %v, %v", name, len(found), more, err)
		}
	}
}

func TestAPersonGetsOnlyTheirPartOfAPack(t *testing.T) {
	s := withPack(t, "ann", "bob") // a verifier has put Bob's name on a call under her delegation
	noError(t, s.Shared(t.Context(), func(tx *Tx) error {
		return tx.AddDelegation(Delegation{ID: "hers", Path: "hers", Subject: "ann", RefreshHash: []byte{1}})
	}))
	for person, want := range map[string]int{"ann": 1, "bob": 0} {
		if found, _, err := s.ReadFor(t.Context(), person).Bodies(0, 9); err != nil || len(found) != want {
			t.Errorf("%s reads %+v, %v", person, found, err)
		}
	}
}

func TestRemovalsTakeTurnsOfFewPacks(t *testing.T) {
	var entries []Entry
	for i := range int64(6 * packsAtOnce) {
		entries = append(entries, Entry{Position: i, pack: i % (2 * packsAtOnce)})
	}
	turns := InTurns(entries)
	if len(turns) != 2 || len(turns[0]) != len(turns[1]) || !slices.Equal(slices.SortedFunc(slices.Values(slices.Concat(turns...)), inLogOrder), entries) {
		t.Errorf("got %+v", turns)
	}
}

func TestPackingWaitsForAnOlderSessionWheneverItBegan(t *testing.T) {
	t.Parallel()
	url := testenv.Database(t)
	open := opener(func(ctx context.Context) (*Store, error) { return OpenPostgres(ctx, url) })
	s, _ := open.must(t), open.must(t)
	older, err := pgx.Connect(t.Context(), url)
	noError(t, err)
	noError(t, e(older.Exec(t.Context(), `UPDATE packing SET held = 1`)))
	if may, pids, err := s.MayPack(t.Context()); may || err != nil || !slices.Equal(pids, []int64{int64(older.PgConn().PID())}) {
		t.Fatalf("got %v, %v, %v", may, pids, err)
	}
	noError(t, older.Close(t.Context()))
	testenv.Eventually(t, "leave to pack, beside another new replica", func() bool { may, _, _ := s.MayPack(t.Context()); return may })
}

func TestIDsThatShareATagAreToldApart(t *testing.T) {
	var first, second string
	for i, seen := 0, map[int64]string{}; first == ""; i++ {
		second = "dec_0000000" + strconv.Itoa(i)
		first, seen[idTag(second)] = seen[idTag(second)], second
	}
	s := withPack(t, first, second)
	noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.Overrule(Entry{Topic: event.Topic{ID: second, Verifier: "files"}}) }))
	for id, want := range map[string]event.Verdict{first: event.Allowed, second: event.Overruled} {
		if found, err := s.Read(t.Context()).EntriesOf(id, 1); err != nil || len(found) != 1 || found[0].ID != id || found[0].Verdict != want {
			t.Errorf("%s: %+v, %v", id, found, err)
		}
	}
}

func TestARemovedEntryLeavesItsPack(t *testing.T) {
	s := withPack(t, "a", "b", "c")
	remove := func(positions ...int64) ([]pack.Entry, error) {
		noError(t, s.Background(t.Context(), func(tx *Tx) error { return e(tx.RemoveEntries(positions)) }))
		return s.Read(t.Context()).packAt(0)
	}
	if left, err := remove(0, 2); err != nil || len(left) != 1 || left[0].Position != 1 {
		t.Errorf("got %v, %v", left, err)
	}
	if left, err := remove(0, 1); !errors.Is(err, errGone) {
		t.Errorf("got %v, %v", left, err)
	}
}

func TestADamagedOrMissingPackFailsOnlyItsReads(t *testing.T) {
	for change, want := range map[string]error{`UPDATE packs SET data = substr(data, 1, 30)`: pack.ErrDamaged, `DELETE FROM packs`: errGone} {
		s := withPack(t, "a", "b")
		noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.do(change) }))
		if found, _, err := s.Read(t.Context()).Bodies(0, 1); !errors.Is(err, want) {
			t.Errorf("%s: got %v, %v", change, found, err)
		}
		noError(t, e(s.Read(t.Context()).Timings("files", 0, 9)))
		noError(t, s.Background(t.Context(), func(tx *Tx) error {
			return errors.Join(tx.Overrule(Entry{Topic: event.Topic{ID: "a", Verifier: "files"}}), e(tx.RemoveEntries([]int64{0})), e(tx.RemoveEntries([]int64{1})))
		}))
		if _, err := s.Read(t.Context()).packAt(0); !errors.Is(err, errGone) {
			t.Errorf("%s: the pack outlived its entries: %v", change, err)
		}
	}
}
