package store

// AddOnwardDecision notes that a decision which can give a hop has arrived, and
// reports whether it is new. It comes with the hop and from the verifier's spool, in
// either order, and is remembered as a batch is.
func (tx *Tx) AddOnwardDecision(id, verifier string, nowMS int64) (bool, error) {
	return tx.AddBatch(id, verifier, nowMS)
}
