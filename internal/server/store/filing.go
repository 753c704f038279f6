package store

// Filed returns the position before which every entry has all its columns.
func (r Reader) Filed() (int64, error) {
	return one(r, single[int64], `SELECT coalesce((SELECT position FROM filed WHERE id = 1), 0)`)
}

// Unfiled returns the first entries in a range that may lack columns, and whether more may follow.
func (r Reader) Unfiled(from, until int64, limit int) ([]Entry, bool, error) {
	found, cut, err := page(r, entryFields, selectEntries+`WHERE e.position >= $1 AND e.position < $2
		AND e.kind || '' NOT IN ('decision', 'delegation', 'confirmation') ORDER BY e.position LIMIT $3`, from, until, limit)
	return found, cut || len(found) == limit, err
}

// File rewrites the columns of some entries in a range, and notes the range as
// filed. It does nothing if another transaction was first.
func (tx *Tx) File(from, until int64, changed []Entry) error {
	won, err := tx.exec(`INSERT INTO filed VALUES (1, $2) ON CONFLICT (id) DO UPDATE SET position = $2 WHERE filed.position = $1`, from, until)
	for i := 0; err == nil && won == 1 && i < len(changed); i++ {
		e := changed[i]
		err = tx.do(`UPDATE entries SET kind = $2, id = $3, delegation = $4, agent = $5, subject = $6, verifier = $7, tool = $8
			WHERE position = $1`, e.Position, string(e.Kind), e.ID, e.Delegation, e.Agent, e.Subject, e.Verifier, e.Tool)
	}
	return err
}

// HolderOf returns a delegation's agent and subject.
func (r Reader) HolderOf(id string) (agent, subject string, err error) {
	found, err := one(r, func(f *[2]string) []any { return []any{&f[0], &f[1]} }, `SELECT agent, subject FROM delegations WHERE id = $1`, id)
	return found[0], found[1], err
}

// NameOf returns a delegation's name.
func (r Reader) NameOf(id string) (string, error) {
	return one(r, single[string], `SELECT name FROM delegations WHERE id = $1`, id)
}

// SoleSubject returns the one subject for whom a sub-agent's key has acted, or "". An
// enrolled key is nobody's in particular.
func (r Reader) SoleSubject(agent string) (string, error) {
	subjects, err := all(r, single[string], `SELECT DISTINCT subject || '' FROM delegations WHERE agent = $1 AND agent <> ''
		AND NOT EXISTS (SELECT 1 FROM parties WHERE did = $1) LIMIT 2`, agent)
	if len(subjects) != 1 {
		return "", err
	}
	return subjects[0], err
}
