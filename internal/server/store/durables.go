package store

import "strconv"

// Durable is the latest delegation of a key that can be resumed. It is kept for good.
type Durable struct {
	Agent      string
	Delegation string
	Subject    string
	Chain      string // JSON, as in a token
	Generation uint64
	Secret     []byte
}

// Durable finds a key's latest durable delegation.
func (r Reader) Durable(agent string) (Durable, error) {
	fields := func(d *Durable) []any {
		return []any{&d.Agent, &d.Delegation, &d.Subject, &d.Chain, &d.Generation, &d.Secret}
	}
	return one(r, fields, `SELECT agent, delegation, subject, chain, generation, secret FROM durables WHERE agent = $1`, agent)
}

// PutDurable stores a key's delegation in place of a previous one, or with "" as
// its first. It reports false if another transaction got there before.
func (tx *Tx) PutDurable(d Durable, previous string) (bool, error) {
	changed, err := tx.exec(`INSERT INTO durables VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (agent) DO UPDATE
		SET delegation = excluded.delegation, chain = excluded.chain, generation = excluded.generation, secret = excluded.secret
		WHERE durables.delegation = $7`, d.Agent, d.Delegation, d.Subject, d.Chain, d.Generation, d.Secret, previous)
	return changed == 1, err
}

// StopsNaming returns the entries after a number that have one of some targets, however old they are.
func (r Reader) StopsNaming(targets []string, after uint64) ([]Stop, error) {
	list, args := listOf(targets)
	return all(r, stopFields, selectStops+`WHERE target IN `+list+` AND number + 0 > $`+strconv.Itoa(len(args)+1), append(args, after)...)
}

// Supervise marks a delegation as supervised, for all its later tokens.
func (tx *Tx) Supervise(delegation string) error {
	return tx.do(`UPDATE delegations SET supervised = 1 WHERE id = $1`, delegation)
}
