package store

import (
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Stop is an entry of the revocation log.
type Stop struct {
	revocation.Entry
	// Mark is random, and tells this entry from one of the same number in
	// another copy of the database.
	Mark      string
	CreatedMS int64
	// Audiences holds the URLs at which what it kills could be admitted, separated
	// by spaces. Empty means any.
	Audiences string
	// Orders counts those who asked for it. It is zero for a close, by which an agent or
	// a person ends what is their own.
	Orders int
}

// Repeats counts those who asked for it when it stood already.
func (s Stop) Repeats() int { return max(s.Orders-1, 0) }

const selectStops = `SELECT number, kind, target, until, mark, created_ms, audiences, orders FROM stops `

func stopFields(s *Stop) []any {
	return []any{&s.Number, &s.Kind, &s.Target, &s.Until, &s.Mark, &s.CreatedMS, &s.Audiences, &s.Orders}
}

// AddStops appends entries, whose numbers must follow the head.
func (tx *Tx) AddStops(stops ...Stop) error {
	rows := make([][]any, len(stops))
	for i, s := range stops {
		rows[i] = []any{s.Number, s.Kind, s.Target, s.Until, s.Mark, s.CreatedMS, s.Audiences, s.Orders}
	}
	if err := tx.insert(`stops`, rows); err != nil || len(stops) == 0 {
		return err
	}
	last := stops[len(stops)-1]
	return tx.do(`UPDATE state SET head = $1, mark = $2`, last.Number, last.Mark)
}

// Stop finds an entry by number.
func (r Reader) Stop(number uint64) (Stop, error) {
	return one(r, stopFields, selectStops+`WHERE number = $1`, number)
}

// RepeatStop counts one more order, and returns the stop as it then is.
func (tx *Tx) RepeatStop(s Stop) (Stop, error) {
	s.Orders = max(s.Orders, 1) + 1
	return s, tx.do(`UPDATE stops SET orders = $2 WHERE number = $1`, s.Number, s.Orders)
}

// LatestStops returns the closes, or the other entries, from before a number, newest first.
func (r Reader) LatestStops(closes bool, before int64, limit int) ([]Stop, error) {
	which := `orders > 0`
	if closes {
		which = `orders = 0`
	}
	if r.Subject() != "" {
		return all(r, stopFields, selectStops+`WHERE number IN (`+ownStops(`$3`)+`) AND 0 + `+which+`
			AND number + 0 < $1 ORDER BY number + 0 DESC LIMIT $2`, before, limit, r.Subject())
	}
	return all(r, stopFields, selectStops+`WHERE `+which+` AND number < $1 ORDER BY number DESC LIMIT $2`, before, limit)
}

// ownStops selects the numbers of a confined reader's stops, which it would else seek among everyone's.
func ownStops(subject string) string {
	const trees = ` FROM delegations top CROSS JOIN delegations d WHERE top.parent = ''` + underTop
	return `SELECT d.stop AS number` + trees + `UNION SELECT (SELECT number FROM stops WHERE target = d.id AND kind = 'delegation' LIMIT 1)` + trees +
		`UNION SELECT number FROM stops WHERE target = ` + subject
}

// StopEntries returns, in order, the bodies in the record of a batch of stops and of their repeats.
func (r Reader) StopEntries(stops []uint64) ([]string, error) {
	ids := make([]string, len(stops))
	for i, number := range stops {
		ids[i] = event.StopID(number)
	}
	list, args := listOf(ids)
	return all(r, single[string], `SELECT body FROM entries WHERE id IN `+list+` AND id <> ''
		AND kind || '' IN ('stop', 'repeat') ORDER BY position + 0`, args...)
}

// LastStop finds the newest entry that names a target.
func (r Reader) LastStop(kind revocation.Kind, target string) (Stop, error) {
	return one(r, stopFields, selectStops+`WHERE target = $1 AND kind = $2 ORDER BY number DESC LIMIT 1`, target, kind)
}

// StopsOf returns the entries that name any of a batch of delegations.
func (r Reader) StopsOf(delegations []string) ([]Stop, error) {
	list, args := listOf(delegations)
	return all(r, stopFields, selectStops+`WHERE target IN `+list+` AND kind = 'delegation'`, args...)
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

// LatestNamedBy returns the last to end of the delegations that an entry would name itself.
func (r Reader) LatestNamedBy(kind revocation.Kind, target string, limit int) ([]Delegation, error) {
	return all(r, func(d *Delegation) []any { return []any{&d.Name, &d.Subject, &d.Lead} },
		`SELECT name, subject, lead FROM delegations top WHERE `+named[kind]+` ORDER BY ends DESC LIMIT $2`, target, limit)
}

// AddLandings notes that stops have yet to be confirmed.
func (tx *Tx) AddLandings(stops ...uint64) error {
	rows := make([][]any, len(stops))
	for i, number := range stops {
		rows[i] = []any{number}
	}
	return tx.insert(`landings`, rows)
}

// Landings returns the oldest stops that have yet to be confirmed.
func (r Reader) Landings(limit int) ([]Stop, error) {
	return all(r, stopFields, selectStops+`WHERE number IN (SELECT stop FROM landings ORDER BY stop LIMIT $1)`, limit)
}

// RemoveLandings returns those of a batch of stops that had yet to be confirmed.
func (tx *Tx) RemoveLandings(stops []uint64) ([]uint64, error) {
	list, args := listOf(stops)
	return all(tx.Reader, single[uint64], `DELETE FROM landings WHERE stop IN `+list+` RETURNING stop`, args...)
}
