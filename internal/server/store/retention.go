package store

// Old returns the position and time of entries from [fromMS, beforeMS), oldest
// first, but not of those that others are checked against or explained by.
// An older replica files a passkey's entry as 'other'.
func (r Reader) Old(fromMS, beforeMS int64, limit int) ([]Entry, error) {
	return all(r, func(e *Entry) []any { return []any{&e.Position, &e.TimeMS} },
		`SELECT position, time_ms FROM entries WHERE kind <> '' AND time_ms >= $1 AND time_ms < $2
		AND kind || '' NOT IN ('enrolment', 'change', 'provider', 'key', 'passkey', 'other', 'restore', 'delegation', 'removal') ORDER BY time_ms LIMIT $3`, fromMS, beforeMS, limit)
}

// Unneeded is Old for the entries of delegations that had ended by beforeMS,
// and that neither a child nor another entry needs. It returns their ids too.
func (r Reader) Unneeded(fromMS, beforeMS int64, limit int) ([]Entry, error) {
	return all(r, func(e *Entry) []any { return []any{&e.Position, &e.TimeMS, &e.Delegation} },
		`SELECT e.position, e.time_ms, e.delegation FROM entries e CROSS JOIN delegations d
		WHERE e.kind = 'delegation' AND e.kind <> 'decision' AND e.time_ms >= $1 AND e.time_ms < $2
		AND d.id = e.delegation AND d.ends * 1000 < $2
		AND NOT EXISTS (SELECT 1 FROM delegations child WHERE child.path > d.path AND child.path < d.path || '0')
		AND NOT EXISTS (SELECT 1 FROM entries other WHERE other.delegation = d.id AND other.position <> e.position)
		ORDER BY e.time_ms LIMIT $3`, fromMS, beforeMS, limit)
}

// RemoveEntries removes a range of entries, and counts them. Their hashes stay.
func (tx *Tx) RemoveEntries(from, until int64) (int64, error) {
	return tx.exec(`DELETE FROM entries WHERE position >= $1 AND position < $2`, from, until)
}

// RemoveDelegation removes a delegation's row.
func (tx *Tx) RemoveDelegation(id string) error {
	return tx.do(`DELETE FROM delegations WHERE id = $1`, id)
}

// ForgetBatches drops some ids of batches that arrived before a time, and counts them.
func (tx *Tx) ForgetBatches(beforeMS int64, limit int) (int64, error) {
	return tx.exec(`DELETE FROM batches WHERE (id, verifier) IN (SELECT id, verifier FROM batches WHERE created_ms < $1 LIMIT $2)`, beforeMS, limit)
}
