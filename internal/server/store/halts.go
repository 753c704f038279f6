package store

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/revocation"
)

// halted selects as d the delegations that were live until a stop.
func halted(s Stop) (from string, args []any) {
	return ` FROM delegations top CROSS JOIN delegations d WHERE ` + named[s.Kind] + underTop +
		`AND top.epoch < $2 AND top.ends > $3 AND d.ends + 0 > $3 `, []any{s.Target, s.Number, s.CreatedMS / 1000}
}

// Halt is a delegation that a stop halted.
type Halt struct {
	ID, Path, Parent, Name, Agent, Lead, Subject, Chain string
	Generation                                          uint64
}

func haltFields(d *Delegation) []any {
	return []any{&d.ID, &d.Path, &d.Parent, &d.Name, &d.Agent, &d.Lead, &d.Subject, &d.Generation, &d.Ends, wholeChain{d}}
}

// maxSifted bounds the rows that Halted reads only to leave them out.
const maxSifted = 10_000

// Halted returns some of what a stop halted, parents first. What earlier stops
// halted may not be stamped yet: it is left out if earlier says so, unless there
// is very much of it.
func (r Reader) Halted(s Stop, limit int, earlier func(Halt) bool) ([]Halt, error) {
	from, args := halted(s)
	// A row repeats if the stopped agent is in its chain twice. That is mended
	// here, since with DISTINCT Postgres reads the whole table.
	for rows := limit; ; rows *= 4 {
		var found []Halt
		err := each(r, haltFields, func(d *Delegation) error {
			found = append(found, Halt{d.ID, d.Path, d.Parent, d.Name, d.Agent, d.Lead, d.Subject, d.Chain, d.Generation})
			return nil
		}, `SELECT d.id, d.path, d.parent, d.name, d.agent, d.lead, d.subject, d.generation, d.ends, d.chain`+
			from+`AND d.stop IN (0, $2) LIMIT $4`, append(args, rows)...)
		if err != nil {
			return nil, err
		}
		complete := len(found) < rows
		if rows <= maxSifted {
			found = slices.DeleteFunc(found, earlier)
		}
		slices.SortFunc(found, func(x, y Halt) int { return strings.Compare(x.Path, y.Path) })
		if found = slices.Compact(found); complete || len(found) >= limit {
			return found[:min(len(found), limit)], nil
		}
	}
}

// CountHalted counts what a stop halted. Earlier stops must be stamped.
func (r Reader) CountHalted(s Stop) (int, error) {
	if r.Subject() != "" && s.Kind == revocation.Agent { // it may be everyone's lead; a person sees such a stop once it is stamped
		return one(r.fromRoots(s.CreatedMS/1000), single[int], `SELECT count(*) FROM delegations WHERE stop = $1`, s.Number)
	}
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
