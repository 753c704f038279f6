package store

import (
	"maps"
	"slices"

	"github.com/mandat/mandat/internal/server/pack"
)

func ageFields(e *Entry) []any { return []any{&e.Position, &e.TimeMS} }

// Old returns the position and time of loose entries from [fromMS, beforeMS), oldest
// first, but not of those that others are checked against or explained by.
// An older replica files a passkey's entry as 'other'.
func (r Reader) Old(fromMS, beforeMS int64, limit int) ([]Entry, error) {
	return all(r, ageFields, `SELECT position, time_ms FROM entries WHERE kind <> '' AND time_ms >= $1 AND time_ms < $2
		AND kind || '' NOT IN ('enrolment', 'change', 'provider', 'key', 'passkey', 'other', 'restore', 'delegation', 'removal') ORDER BY time_ms LIMIT $3`, fromMS, beforeMS, limit)
}

// packsAtOnce bounds how long removing them can keep a stop from SQLite's single writer.
const packsAtOnce = 4

// OldPacked is Old for packed decisions. It takes all that are old in the first
// few packs, so that most of those can be dropped whole.
func (r Reader) OldPacked(fromMS, beforeMS int64, limit int) ([]Entry, error) {
	return all(r, ageFields, `SELECT e.position, e.time_ms FROM (SELECT pack, min(time_ms) AS oldest FROM (
			SELECT pack, time_ms FROM packed WHERE pack >= 0 AND time_ms >= $1 AND time_ms < $2 AND verdict || '' <> '' ORDER BY time_ms LIMIT $3
		) soonest GROUP BY pack ORDER BY oldest LIMIT $4) chosen CROSS JOIN packs p CROSS JOIN packed e
		WHERE p.position = chosen.pack + 0 AND e.position >= p.position + 0 AND e.position < p.until AND e.pack + 0 = p.position + 0 AND e.time_ms + 0 < $2
		ORDER BY e.time_ms + 0`, fromMS, beforeMS, limit*packsAtOnce, packsAtOnce)
}

// Unneeded is Old for the entries of delegations that had ended by beforeMS,
// and that neither a child nor another entry needs. It returns their ids too.
func (r Reader) Unneeded(fromMS, beforeMS int64, limit int) ([]Entry, error) {
	among := func(table, itsPack, delegations string) string {
		return `SELECT e.position, e.time_ms, e.delegation, ` + itsPack + ` FROM ` + table + ` e CROSS JOIN delegations d
			WHERE ` + delegations + ` AND e.time_ms >= $1 AND e.time_ms < $2
			AND d.id = e.delegation || '' AND d.ends * 1000 < $2
			AND NOT EXISTS (SELECT 1 FROM delegations child WHERE child.path > d.path AND child.path < d.path || '0')
			AND NOT EXISTS (SELECT 1 FROM entries other WHERE other.delegation = d.id AND other.position <> e.position)
			AND NOT EXISTS (SELECT 1 FROM packed other WHERE other.delegation = d.id AND other.position <> e.position)
			ORDER BY e.time_ms LIMIT $3`
	}
	return all(r, func(e *Entry) []any { return append(ageFields(e), &e.Delegation, &e.pack) },
		`SELECT * FROM (`+among(`entries`, `-1`, `e.kind = 'delegation' AND e.kind <> 'decision'`)+`) a
		UNION ALL SELECT * FROM (`+among(`packed`, `e.pack`, `e.verdict = '' AND e.verdict <> 'allowed'`)+`) b ORDER BY time_ms LIMIT $3`, fromMS, beforeMS, limit)
}

// InTurns splits what is to be removed, so that each part lies in few packs.
func InTurns(entries []Entry) (turns [][]Entry) {
	byPack := map[int64][]Entry{}
	for _, e := range entries {
		byPack[e.pack] = append(byPack[e.pack], e)
	}
	for packs := range slices.Chunk(slices.Sorted(maps.Keys(byPack)), packsAtOnce) {
		var turn []Entry
		for _, p := range packs {
			turn = append(turn, byPack[p]...)
		}
		turns = append(turns, turn)
	}
	return turns
}

// RemoveEntries removes the entries at some positions, and returns those that were still there. Their hashes stay.
func (tx *Tx) RemoveEntries(positions []int64) (removed []int64, err error) {
	if err := tx.do(`UPDATE packing SET position = position`); err != nil {
		return nil, err
	}
	byPack := map[int64][]int64{}
	for _, run := range Runs(positions) {
		const inRun = ` WHERE position >= $1 AND position < $2 RETURNING position`
		loose, err := all(tx.Reader, single[int64], `DELETE FROM entries`+inRun, run[0], run[1])
		if err != nil {
			return nil, err
		}
		removed = append(removed, loose...)
		err = each(tx.Reader, func(e *Entry) []any { return []any{&e.Position, &e.pack} }, func(e *Entry) error {
			removed, byPack[e.pack] = append(removed, e.Position), append(byPack[e.pack], e.Position)
			return nil
		}, `DELETE FROM packed`+inRun+`, pack`, run[0], run[1])
		if err != nil {
			return nil, err
		}
	}
	for _, position := range slices.Sorted(maps.Keys(byPack)) {
		if err := tx.removeFromPack(position, byPack[position]); err != nil {
			return nil, err
		}
	}
	return removed, nil
}

// removeFromPack drops a pack unread if nothing else is in it.
func (tx *Tx) removeFromPack(position int64, removed []int64) error {
	if dropped, err := tx.exec(`DELETE FROM packs WHERE position = $1 AND kept = $2`, position, len(removed)); err != nil || dropped == 1 {
		return err
	}
	bodies, err := tx.packAt(position)
	if unreadable(err) { // it goes with its last entry
		return tx.do(`UPDATE packs SET kept = kept - $2 WHERE position = $1`, position, len(removed))
	} else if err != nil {
		return err
	}
	bodies = slices.DeleteFunc(bodies, func(b pack.Entry) bool { return slices.Contains(removed, b.Position) })
	return tx.do(`UPDATE packs SET kept = $2, data = $3 WHERE position = $1`, position, len(bodies), pack.Encode(bodies))
}

// RemoveDelegation removes the row of a delegation whose children's are gone.
func (tx *Tx) RemoveDelegation(id string) error {
	if err := tx.do(`DELETE FROM shared_grants WHERE parent = $1`, id); err != nil {
		return err
	}
	return tx.do(`DELETE FROM delegations WHERE id = $1`, id)
}

// ForgetBatches drops some ids of batches that arrived before a time, and counts them.
func (tx *Tx) ForgetBatches(beforeMS int64, limit int) (int64, error) {
	return tx.exec(`DELETE FROM batches WHERE (id, verifier) IN (SELECT id, verifier FROM batches WHERE created_ms < $1 LIMIT $2)`, beforeMS, limit)
}
