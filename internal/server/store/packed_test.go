package store

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/mandat/mandat/internal/server/pack"
	"github.com/mandat/mandat/internal/wire/event"
)

// withPack stores allowed decisions with these ids in one pack.
func withPack(t *testing.T, ids ...string) *Store {
	s := opener(func(ctx context.Context) (*Store, error) { return OpenSQLite(ctx, filepath.Join(t.TempDir(), "db")) }).must(t)
	var entries []Entry
	for i, id := range ids {
		entries = append(entries, Entry{
			Position: int64(i), Topic: event.Topic{Kind: event.KindDecision, ID: id, Verifier: "files", Verdict: event.Allowed},
			Body: `{"decision":{"id":"` + id + `","verifier":"files"}}`,
		})
	}
	packs, _ := Packs(entries, 1)
	noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.addPacks(packs) }))
	return s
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

func TestADamagedOrMissingPackIsAnError(t *testing.T) {
	for change, want := range map[string]error{`UPDATE packs SET data = substr(data, 1, 30)`: pack.ErrDamaged, `DELETE FROM packs`: errGone} {
		s := withPack(t, "a")
		noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.do(change) }))
		if found, _, err := s.Read(t.Context()).Bodies(0, 1); !errors.Is(err, want) {
			t.Errorf("%s: got %v, %v", change, found, err)
		}
	}
}
