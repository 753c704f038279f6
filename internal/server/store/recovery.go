package store

// Unknown is the verifier of the instance that stands, after a restore, for all
// the processes whose rows were lost.
const Unknown = ""

// Renew starts a generation, and lifts a halt. The revision jumps too: running
// replicas may have seen higher ones than a rolled-back database holds.
func (tx *Tx) Renew(generation uint64) error {
	return tx.do(`UPDATE state SET generation = $1, halted = '', revision = CASE WHEN revision < $1 THEN $1 ELSE revision + 1 END`, generation)
}

// RemoveAllStanding withdraws every standing approval.
func (tx *Tx) RemoveAllStanding() error { return tx.do(`DELETE FROM standing_approvals`) }

// Children returns, in order of id, the delegations with a parent that end after a time.
func (r Reader) Children(after string, endsAfter int64, limit int) ([]Delegation, error) {
	return all(r, delegationFields, selectDelegations+`WHERE id > $1 AND ends > $2 AND path <> id ORDER BY id LIMIT $3`, after, endsAfter, limit)
}

// ResealApprovals replaces the sealed arguments of every request that has them.
func (tx *Tx) ResealApprovals(reseal func(id string, sealed []byte) ([]byte, error)) error {
	ids, err := all(tx.Reader, single[string], `SELECT id FROM approvals WHERE sealed_args IS NOT NULL`)
	if err != nil {
		return err
	}
	for _, id := range ids {
		sealed, err := tx.SealedArgs(id)
		if err == nil {
			sealed, err = reseal(id, sealed)
		}
		if err == nil {
			err = tx.do(`UPDATE approvals SET sealed_args = $2 WHERE id = $1`, id, sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
