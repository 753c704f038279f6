package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"time"
)

// State is the one row that says how far the records have come.
type State struct {
	Generation uint64
	Head       uint64
	Mark       string
	Revision   uint64
	Stamped    uint64 // delegations bear the stamps of all stops up to this one
	Suspended  string // why the records cannot be trusted
}

// State reads the state, which is ErrNotFound before Begin.
func (r Reader) State() (State, error) {
	if r.state != nil && r.state.Generation != 0 {
		return *r.state, nil
	}
	state, err := one(r, func(s *State) []any {
		return []any{&s.Generation, &s.Head, &s.Mark, &s.Revision, &s.Stamped, &s.Suspended}
	}, `SELECT generation, head, mark, revision, labelled, halted FROM state WHERE id = 1`)
	if err == nil && r.state != nil {
		*r.state = state
	}
	return state, err
}

// Begin starts the first generation of a new database.
func (tx *Tx) Begin(generation uint64) error {
	return tx.do(`INSERT INTO state VALUES (1, $1, 0, '', 1, 0, '')`, generation)
}

// Revise tells every replica to load the verifiers and keys again.
func (tx *Tx) Revise() error { return tx.do(`UPDATE state SET revision = revision + 1`) }

// Suspend records why the records cannot be trusted.
func (tx *Tx) Suspend(reason string) error { return tx.do(`UPDATE state SET halted = $1`, reason) }

// Use uses up a single-use id, and reports whether it was new.
func (tx *Tx) Use(id [16]byte, until time.Time) (bool, error) {
	added, err := tx.exec(`INSERT INTO used_ids VALUES ($1, $2) ON CONFLICT DO NOTHING`, id[:], until.Unix())
	return added == 1, err
}

// Used reports whether a single-use id has been used up.
func (r Reader) Used(id [16]byte) (bool, error) {
	_, err := one(r, single[int], `SELECT 1 FROM used_ids WHERE id = $1`, id[:])
	return Found(err)
}

// Touch makes a small write, which is forgotten as a used id is. Only a commit with a
// write needs the disk, and waits for a synchronous standby.
func (tx *Tx) Touch(now time.Time) error {
	_, err := tx.Use([16]byte([]byte(rand.Text())), now)
	return err
}

// SingleUse is an id that works once, until it expires.
type SingleUse struct {
	ID    [16]byte
	Until time.Time
}

// UseAll is Use for many ids in one round trip. It returns those that were new.
func (tx *Tx) UseAll(uses []SingleUse) (map[[16]byte]bool, error) {
	// In one order, or two replicas could deadlock. An id that comes twice is kept for the longer time.
	slices.SortFunc(uses, func(a, b SingleUse) int { return cmp.Or(bytes.Compare(a.ID[:], b.ID[:]), b.Until.Compare(a.Until)) })
	fresh := make(map[[16]byte]bool, len(uses))
	if !tx.remote() || len(uses) == 0 {
		for _, use := range uses {
			if first, err := tx.Use(use.ID, use.Until); err != nil {
				return nil, err
			} else if first {
				fresh[use.ID] = true
			}
		}
		return fresh, nil
	}
	ids, untils := make([][]byte, len(uses)), make([]int64, len(uses))
	for i := range uses {
		ids[i], untils[i] = uses[i].ID[:], uses[i].Until.Unix()
	}
	return fresh, each(tx.Reader, single[[]byte], func(id *[]byte) error { fresh[[16]byte(*id)] = true; return nil },
		`INSERT INTO used_ids SELECT * FROM unnest($1::bytea[], $2::bigint[]) ON CONFLICT DO NOTHING RETURNING id`, ids, untils)
}

// Unuse takes back ids that this transaction's UseAll found new.
func (tx *Tx) Unuse(fresh map[[16]byte]bool) error {
	for chunk := range slices.Chunk(slices.Collect(maps.Keys(fresh)), MaxBatch) {
		ids := make([]any, len(chunk))
		for i := range chunk {
			ids[i] = chunk[i][:]
		}
		if err := tx.do(`DELETE FROM used_ids WHERE id IN `+placeholders(1, len(ids)), ids...); err != nil {
			return err
		}
	}
	return nil
}

// ForgetUsed drops the ids of what had expired by a time.
func (tx *Tx) ForgetUsed(before time.Time) error {
	return tx.do(`DELETE FROM used_ids WHERE until < $1`, before.Unix())
}

// Renew starts a generation, and lifts a suspension. The revision jumps too: running
// replicas may have seen higher ones than a rolled-back database holds.
func (tx *Tx) Renew(generation uint64) error {
	return tx.do(`UPDATE state SET generation = $1, halted = '', revision = CASE WHEN revision < $1 THEN $1 ELSE revision + 1 END`, generation)
}
