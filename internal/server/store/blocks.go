package store

import "github.com/mandat/mandat/revocation"

// Block refuses new delegations to an agent, for a subject, or to everyone.
type Block struct {
	Kind   revocation.Kind
	Target string
	Name   string
	Stop   uint64
}

const selectBlocks = `SELECT kind, target, name, stop FROM blocks `

func blockFields(b *Block) []any { return []any{&b.Kind, &b.Target, &b.Name, &b.Stop} }

// Block finds the block on one target.
func (r Reader) Block(kind revocation.Kind, target string) (Block, error) {
	return one(r, blockFields, selectBlocks+`WHERE target = $1 AND kind = $2`, target, kind)
}

// Blocking finds a block on a delegation to an agent for a subject.
func (r Reader) Blocking(agent, subject string) (Block, error) {
	if r.usual[answer{noBlock, agent}] && r.usual[answer{noBlock, subject}] && r.usual[answer{noBlock, ""}] {
		return Block{}, ErrNotFound
	}
	return one(r, blockFields, selectBlocks+`WHERE target = $1 AND kind <> 'subject'
		UNION ALL `+selectBlocks+`WHERE target = $2 AND kind = 'subject'
		UNION ALL `+selectBlocks+`WHERE target = '' AND kind = 'all'`, agent, subject)
}

// BlocksNamed returns the blocks on agents that had a name.
func (r Reader) BlocksNamed(name string, limit int) ([]Block, error) {
	return all(r, blockFields, selectBlocks+`WHERE name = $1 LIMIT $2`, name, limit)
}

// AddBlock stores a block.
func (tx *Tx) AddBlock(b Block) error {
	return tx.do(`INSERT INTO blocks (kind, target, name, stop) VALUES ($1, $2, $3, $4)`, b.Kind, b.Target, b.Name, b.Stop)
}

// RemoveBlock reports whether there was one.
func (tx *Tx) RemoveBlock(kind revocation.Kind, target string) (bool, error) {
	removed, err := tx.exec(`DELETE FROM blocks WHERE target = $1 AND kind = $2`, target, kind)
	return removed > 0, err
}

// Ban is the kind of the block on a key that was removed. No resume names it.
const Ban revocation.Kind = "ban"

// BlockingStops returns the stops from before a number whose blocks stand, newest
// first, but not those on removed keys, which are for good.
func (r Reader) BlockingStops(before int64, limit int) ([]Stop, error) {
	return all(r, stopFields, selectStops+`WHERE number IN (SELECT stop FROM blocks WHERE stop < $1
		AND NOT EXISTS (SELECT 1 FROM parties WHERE did = blocks.target AND removed_ms <> 0) ORDER BY stop DESC LIMIT $2)
		ORDER BY number + 0 DESC`, before, limit)
}
