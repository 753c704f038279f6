package store

import "github.com/mandat/mandat/internal/wire/event"

// maxPageBytes ends a page of long entries or grants early.
const maxPageBytes = 4 << 20

// Entry is a leaf of the log, with what it is found by.
type Entry struct {
	Position int64
	TimeMS   int64
	event.Topic
	Micros int64
	Body   string
	// Name is the delegation's. It is not stored with the entry.
	Name string
}

const selectEntries = `SELECT e.position, e.time_ms, e.kind, e.id, e.delegation, e.agent, e.subject, e.verifier, e.tool,
	e.verdict, e.body, coalesce((SELECT name FROM delegations WHERE id = e.delegation), '') FROM entries e `

func entryFields(e *Entry) []any {
	return []any{&e.Position, &e.TimeMS, &e.Kind, &e.ID, &e.Delegation, &e.Agent, &e.Subject, &e.Verifier, &e.Tool, &e.Verdict, &e.Body, &e.Name}
}

// page is all for entries. It reports whether it stopped short for their size.
func page(r Reader, fields func(*Entry) []any, query string, args ...any) (found []Entry, cut bool, err error) {
	size := 0
	return upTo(r, fields, func(e *Entry) bool { size += len(e.Body); return size > maxPageBytes }, query, args...)
}

// Bodies returns the position and body of the kept entries in a range, and
// whether it left out the rest for their size.
func (r Reader) Bodies(from, until int64) ([]Entry, bool, error) {
	return page(r, func(e *Entry) []any { return []any{&e.Position, &e.Body} },
		`SELECT position, body FROM entries WHERE position >= $1 AND position < $2 ORDER BY position`, from, until)
}

// EntriesOf returns the first entries under an id.
func (r Reader) EntriesOf(id string, limit int) ([]Entry, error) {
	found, _, err := page(r, entryFields, selectEntries+`WHERE e.id = $1 AND e.id <> '' ORDER BY e.position + 0 LIMIT $2`, id, limit)
	return found, err
}

// EntryAt finds the entry at a position.
func (r Reader) EntryAt(position int64) (Entry, error) {
	return one(r, entryFields, selectEntries+`WHERE e.position = $1`, position)
}

// PlanRequest finds the first step of a plan, in a span of time.
func (r Reader) PlanRequest(plan string, fromMS, untilMS int64) (Entry, error) {
	return one(r, entryFields, selectEntries+`WHERE e.kind = 'approval' AND e.kind <> 'decision' AND e.time_ms >= $2 AND e.time_ms < $3
		AND `+inPlan("e", "$1")+` ORDER BY e.time_ms, e.position LIMIT 1`, plan, fromMS, untilMS)
}

// FirstSince returns the lowest position among the entries since a time, or else none.
func (r Reader) FirstSince(sinceMS, none int64) (int64, error) {
	return one(r, single[int64], `SELECT coalesce(min(position + 0), $2) FROM entries WHERE kind <> '' AND time_ms >= $1`, sinceMS, none)
}

// CountEntries counts the kept entries in a range.
func (r Reader) CountEntries(from, until int64) (int64, error) {
	return one(r, single[int64], `SELECT count(*) FROM entries WHERE position >= $1 AND position < $2`, from, until)
}

// Timings returns the time, tool, verdict and duration of a verifier's latest decisions.
func (r Reader) Timings(verifier string, sinceMS int64, limit int) ([]Entry, error) {
	return all(r, func(e *Entry) []any { return []any{&e.TimeMS, &e.Tool, &e.Verdict, &e.Micros} },
		`SELECT time_ms, tool, verdict, micros FROM entries WHERE verifier = $1 AND verifier <> '' AND time_ms >= $2
		AND micros > 0 ORDER BY time_ms DESC LIMIT $3`, verifier, sinceMS, limit)
}
