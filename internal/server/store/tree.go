package store

import (
	"github.com/mandat/mandat/internal/wire/event"
)

// Run is the tree's hashes for the entries from Position up to Size.
type Run struct {
	Position int64
	Size     int64
	Hashes   []byte
}

// LogSize returns how many entries the log has ever been given.
func (r Reader) LogSize() (int64, error) {
	return one(r, single[int64], `SELECT coalesce((SELECT size FROM tree ORDER BY position DESC LIMIT 1), 0)`)
}

// RunAt finds the run that added a position, or the last one before it.
func (r Reader) RunAt(position int64) (Run, error) {
	return one(r, func(run *Run) []any { return []any{&run.Position, &run.Size, &run.Hashes} },
		`SELECT position, size, hashes FROM tree WHERE position <= $1 ORDER BY position DESC LIMIT 1`, position)
}

// Extend appends a run and its entries. It reports false, and does nothing, if
// another transaction has extended the log from that position.
func (tx *Tx) Extend(run Run, loose []Entry, packs []Pack) (bool, error) {
	added, err := tx.exec(`INSERT INTO tree VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, run.Position, run.Size, run.Hashes)
	if err != nil || added == 0 {
		return false, err
	}
	rows := make([][]any, len(loose))
	for i, e := range loose {
		rows[i] = []any{
			e.Position, e.TimeMS, string(e.Kind), e.ID, e.Delegation, e.Agent, e.Subject, e.Verifier, e.Tool,
			string(e.Verdict), e.Micros, e.Body,
		}
	}
	if err := tx.insert(`entries`, rows); err != nil {
		return false, err
	}
	return true, tx.addPacks(packs)
}

// Overrule marks as overruled the allowed decision that a later denial by the same
// verifier took back. The leaf stays as it is.
func (tx *Tx) Overrule(denial Entry) error {
	err := tx.do(`UPDATE entries SET verdict = $1 WHERE id = $2 AND id <> '' AND verifier || '' = $3 AND verdict || '' = $4`,
		string(event.Overruled), denial.ID, denial.Verifier, string(event.Allowed))
	if err != nil {
		return err
	}
	// That waited for whoever was packing it.
	allowed, _, err := tx.packedPage(sharedTags, `WHERE e.id = $1 AND e.verifier + 0 = $2 AND e.verdict || '' = 'allowed' LIMIT $3`,
		idTag(denial.ID), tag(denial.Verifier), sharedTags)
	for i := 0; err == nil && i < len(allowed); i++ {
		var found []Entry
		if found, _, err = tx.unpack(allowed[i : i+1]); unreadable(err) {
			err = nil
		} else if err == nil && withTopics(found)[0].ID == denial.ID && found[0].Verifier == denial.Verifier {
			err = tx.do(`UPDATE packed SET verdict = $1 WHERE position = $2`, string(event.Overruled), found[0].Position)
		}
	}
	return err
}
