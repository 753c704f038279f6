package ledger

import (
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// A cursor is a place between two entries: the next position, the generation in
// which it was made, and the start of the last leaf's hash. After a restore other
// entries take the same positions. The hash shows that, and the generation since when.
const (
	cursorFormat = "cur_%d_%d_%x"
	cursorHash   = 8
	maxRestores  = 1000
)

// Cursors makes and reads cursors, for one request.
type Cursors struct {
	tree       *hashes
	size       int64
	generation uint64
}

// Cursors returns those of the log's first size entries.
func (l *Ledger) Cursors(ctx context.Context, size int64) (Cursors, error) {
	r := l.store.Read(ctx)
	state, err := r.State()
	return Cursors{&hashes{reader: r}, size, state.Generation}, err
}

// After returns the cursor that follows an entry.
func (c Cursors) After(e store.Entry) string {
	return c.format(e.Position+1, audit.LeafHash([]byte(e.Body)))
}

// At returns the cursor before a position.
func (c Cursors) At(position int64) (_ string, err error) {
	var last tlog.Hash
	if position > 0 {
		last, err = c.tree.leaf(position - 1)
	}
	return c.format(position, last), err
}

func (c Cursors) format(position int64, last tlog.Hash) string {
	return fmt.Sprintf(cursorFormat, position, c.generation, last[:cursorHash])
}

// Resume returns where to go on from a cursor, and how many entries before it a restore took.
func (c Cursors) Resume(cursor string) (from, lost int64, err error) {
	var hash []byte
	then := c
	if _, err := fmt.Sscanf(cursor+"\n", cursorFormat+"\n", &from, &then.generation, &hash); err != nil || from < 0 || len(hash) != cursorHash {
		return 0, 0, api.InvalidRequest.Errorf("%.80q is not a cursor", cursor).WithHint("copy all of the cursor that a list gave, from cur_ on")
	}
	if from <= c.size {
		if same, err := then.At(from); err != nil || same == cursor {
			return from, 0, err
		}
	}
	restores, err := c.restores()
	for _, e := range restores {
		if restore := eventOf(e).Restore; restore != nil && restore.Generation > then.generation && e.Position < from {
			return e.Position, from - e.Position, nil
		}
	}
	if err == nil {
		err = api.Conflict.Errorf("the record no longer has the entry at this cursor: its database was rolled back, or the cursor is another authority's").
			WithHint("start again from a time, with --since")
	}
	return 0, 0, err
}

// Restored returns the first restore in a range of positions, or nil.
func (c Cursors) Restored(from, until int64) (*event.Restored, error) {
	restores, err := c.restores()
	for _, e := range restores {
		if e.Position >= from && e.Position < until {
			return &event.Restored{Index: e.Position, Time: store.Time(e.TimeMS)}, nil
		}
	}
	return nil, err
}

// Removed counts the entries in a range of positions that retention has removed.
func (c Cursors) Removed(from, until int64) (int64, error) {
	kept, err := c.tree.reader.CountEntries(from, until)
	return until - from - kept, err
}

// restores returns them oldest first. Retention keeps them all.
func (c Cursors) restores() ([]store.Entry, error) {
	found, _, err := c.tree.reader.Search(store.Search{Topic: event.Topic{Kind: event.KindRestore}, Size: math.MaxInt64, Limit: maxRestores})
	slices.Reverse(found)
	return found, err
}
