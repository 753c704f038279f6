package store

// LeadChanges returns the position and the lead's DID of each change to a lead since
// a time, in the record's order. Retention keeps them all.
func (r Reader) LeadChanges(sinceMS int64) ([]Entry, error) {
	return all(r, func(e *Entry) []any { return []any{&e.Position, &e.Agent} }, `SELECT position, agent FROM entries
		WHERE kind = 'change' AND kind <> 'decision' AND time_ms >= $1 AND agent || '' <> '' ORDER BY position + 0`, sinceMS)
}

// LeadChangeQueued reports whether such a change is not yet among the entries.
func (r Reader) LeadChangeQueued() (bool, error) {
	_, err := one(r, single[int], `SELECT 1 FROM events WHERE body LIKE $1 LIMIT 1`, `%"change":{"before":{"kind":"lead"%`)
	return Found(err)
}

// HasHadCalls reports whether the record has a decision, or is so old that retention may have taken them all.
func (r Reader) HasHadCalls() (bool, error) {
	_, err := one(r, single[int], `SELECT 1 FROM entries WHERE verdict <> ''
		UNION ALL SELECT 1 FROM packed WHERE verifier <> 0
		UNION ALL SELECT 1 FROM entries WHERE kind = 'removal' AND kind <> 'decision' LIMIT 1`)
	return Found(err)
}
