package store

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/revocation"
)

// Stop is an entry of the revocation log.
type Stop struct {
	revocation.Entry
	// Mark is random, and tells this entry from one of the same number in
	// another copy of the database.
	Mark      string
	CreatedMS int64
}

const selectStops = `SELECT number, kind, target, until, mark, created_ms FROM stops `

func stopFields(s *Stop) []any {
	return []any{&s.Number, &s.Kind, &s.Target, &s.Until, &s.Mark, &s.CreatedMS}
}

// AddStop appends an entry, whose number must follow the head.
func (tx *Tx) AddStop(s Stop) error {
	if err := tx.do(`INSERT INTO stops VALUES ($1, $2, $3, $4, $5, $6)`, s.Number, s.Kind, s.Target, s.Until, s.Mark, s.CreatedMS); err != nil {
		return err
	}
	return tx.do(`UPDATE state SET head = $1, mark = $2`, s.Number, s.Mark)
}

// Stop finds an entry by number.
func (r Reader) Stop(number uint64) (Stop, error) {
	return one(r, stopFields, selectStops+`WHERE number = $1`, number)
}

// LastStop finds the newest entry that names a target.
func (r Reader) LastStop(kind revocation.Kind, target string) (Stop, error) {
	return one(r, stopFields, selectStops+`WHERE target = $1 AND kind = $2 ORDER BY number DESC LIMIT 1`, target, kind)
}

// Stops returns, in order, the entries in (after, through] that matter past a time.
func (r Reader) Stops(after, through uint64, compacted int64, limit int) ([]Stop, error) {
	near := min(through, after+uint64(max(limit, 0)))
	stops, err := all(r, stopFields, selectStops+`WHERE number > $1 AND number <= $2 AND until + 0 > $3 ORDER BY number`, after, near, compacted)
	if err != nil || near == through || len(stops) == limit {
		return stops, err
	}
	// The log grows for good, and most of it no longer matters.
	far, err := all(r, stopFields, selectStops+`WHERE number + 0 > $1 AND number + 0 <= $2 AND until > $3 ORDER BY number + 0 LIMIT $4`,
		near, through, compacted, limit-len(stops))
	return append(stops, far...), err
}

// named is the condition on top for the delegations that an entry names itself,
// with the target as $1. A signing key names tokens, not delegations.
var named = map[revocation.Kind]string{
	revocation.Delegation: `top.id = $1`,
	revocation.Agent:      `top.agent = $1 AND top.agent <> ''`,
	revocation.Subject:    `top.parent = '' AND top.subject = $1`,
	revocation.All:        `top.parent = '' AND top.subject <> $1`,
	revocation.SigningKey: `top.id = '' AND top.agent = $1`,
}

// underTop is the condition on d for top and all below it.
const underTop = ` AND d.path >= top.path || '' AND d.path < top.path || '0' `

// LastEnd returns when the last delegation that a stop would kill ends, or zero.
func (r Reader) LastEnd(kind revocation.Kind, target string) (int64, error) {
	return one(r, single[int64], `SELECT coalesce((SELECT ends FROM delegations top WHERE `+named[kind]+` AND ends > 0 ORDER BY ends DESC LIMIT 1), 0)`, target)
}

// halted selects as d the delegations that were live until a stop.
func halted(s Stop) (from string, args []any) {
	return ` FROM delegations top CROSS JOIN delegations d WHERE ` + named[s.Kind] + underTop +
		`AND top.epoch < $2 AND top.ends > $3 AND d.ends + 0 > $3 `, []any{s.Target, s.Number, s.CreatedMS / 1000}
}

// Halt is a delegation that a stop halted.
type Halt struct{ ID, Path, Parent, Name, Agent, Lead string }

// Halted returns some of what a stop halted, parents first. It may include
// what earlier stops halted, until they are stamped.
func (r Reader) Halted(s Stop, limit int) ([]Halt, error) {
	from, args := halted(s)
	// A row repeats if the stopped agent is in its chain twice. That is mended
	// here, since with DISTINCT Postgres reads the whole table.
	for rows := limit; ; rows *= 4 {
		found, err := all(r, func(h *Halt) []any { return []any{&h.ID, &h.Path, &h.Parent, &h.Name, &h.Agent, &h.Lead} },
			`SELECT d.id, d.path, d.parent, d.name, d.agent, d.lead`+from+`AND d.stop IN (0, $2) LIMIT $4`, append(args, rows)...)
		complete := len(found) < rows
		slices.SortFunc(found, func(x, y Halt) int { return strings.Compare(x.Path, y.Path) })
		if found = slices.Compact(found); complete || len(found) >= limit {
			return found[:min(len(found), limit)], err
		}
	}
}

// CountHalted counts all that Halted could return.
func (r Reader) CountHalted(s Stop) (int, error) {
	from, args := halted(s)
	return one(r, single[int], `SELECT count(DISTINCT d.id)`+from+`AND d.stop IN (0, $2)`, args...)
}

// unstamped is not "stop = 0", for which Postgres may read all of the index
// delegations_live.
const unstamped = ` AND d.stop < 1 `

// Unstamped returns ids of what a stop halted that lack a stamp.
func (r Reader) Unstamped(s Stop, limit int) ([]string, error) {
	from, args := halted(s)
	return all(r, single[string], `SELECT d.id`+from+unstamped+`LIMIT $4`, append(args, limit)...)
}

// Stamp notes on delegations the first stop that halted them.
func (tx *Tx) Stamp(ids []string, stop uint64) error {
	const atOnce = 32
	query := `UPDATE delegations AS d SET stop = $` + strconv.Itoa(atOnce+1) + ` WHERE d.id IN ` + placeholders(1, atOnce) + unstamped
	for chunk := range slices.Chunk(ids, atOnce) {
		args := make([]any, atOnce, atOnce+1)
		for i := range args {
			args[i] = chunk[i%len(chunk)] // repeats fill the last chunk, so that there is one statement
		}
		if err := tx.do(query, append(args, stop)...); err != nil {
			return err
		}
	}
	return nil
}

// SetStamped records that all stops up to a number are stamped.
func (tx *Tx) SetStamped(number uint64) error {
	return tx.do(`UPDATE state SET labelled = $1 WHERE labelled < $1`, number)
}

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

// Blocks returns the blocks from before a stop's number, newest first, but
// not those on removed keys, which are for good.
func (r Reader) Blocks(before int64, limit int) ([]Block, error) {
	return all(r, blockFields, selectBlocks+`WHERE stop < $1
		AND NOT EXISTS (SELECT 1 FROM parties WHERE did = blocks.target AND removed_ms <> 0) ORDER BY stop DESC LIMIT $2`, before, limit)
}
