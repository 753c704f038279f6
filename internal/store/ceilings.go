package store

// SetCeiling replaces a lead's grant.
func (tx *Tx) SetCeiling(lead, ceiling string) error {
	return tx.do(`UPDATE parties SET ceiling = $2 WHERE did = $1`, lead, ceiling)
}

// LiveRoots returns, in order of id, a lead's roots that are neither over nor
// labelled as stopped.
func (r Reader) LiveRoots(lead string, now int64, after string, limit int) ([]Delegation, error) {
	return all(r, delegationFields, selectDelegations+`WHERE lead = $1 AND ends > $2 AND stop = 0 AND parent = '' AND id > $3
		ORDER BY id LIMIT $4`, lead, now, after, limit)
}
