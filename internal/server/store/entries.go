package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// maxPageBytes ends a page of long entries or grants early.
	maxPageBytes = 4 << 20
	// maxPageEntries does so for a wide range of positions.
	maxPageEntries = 10_000
	// sharedTags is how many other entries may have an id's tag.
	sharedTags = 64
)

// Entry is a leaf of the log, with what it is found by. It is stored loose, as a
// row of the table entries, or else packed.
type Entry struct {
	Position int64
	TimeMS   int64
	event.Topic
	Micros int64
	Body   string
	// Name is the delegation's. It is not stored with the entry.
	Name string

	inPack bool // and so lacks its body still
	pack   int64
}

const (
	selectedOfEntry = `e.position, e.time_ms, e.kind, e.id, e.delegation, e.agent, e.subject, e.verifier, e.tool, e.verdict, e.body`
	entryColumns    = 11
	selectEntries   = `SELECT ` + selectedOfEntry + `, coalesce((SELECT name FROM delegations WHERE id = e.delegation), '') FROM entries e `
)

func entryFields(e *Entry) []any {
	return []any{&e.Position, &e.TimeMS, &e.Kind, &e.ID, &e.Delegation, &e.Agent, &e.Subject, &e.Verifier, &e.Tool, &e.Verdict, &e.Body, &e.Name}
}

// page is all for loose entries. It reports whether it stopped short for their size.
func page(r Reader, fields func(*Entry) []any, query string, args ...any) (found []Entry, cut bool, err error) {
	size := 0
	return upTo(r, fields, func(e *Entry) bool { size += len(e.Body); return size > maxPageBytes }, query, args...)
}

func inLogOrder(x, y Entry) int { return cmp.Compare(x.Position, y.Position) }

func newestFirst(x, y Entry) int { return cmp.Or(cmp.Compare(y.TimeMS, x.TimeMS), inLogOrder(y, x)) }

// A list returns entries in order, and whether it left some out. It may leave out those after bound, unless that is nil.
type list func(bound *Entry) (found []Entry, cut bool, err error)

// merge returns the first entries of some lists, and whether more may follow. A packed list must follow
// the loose: then an entry that is packed meanwhile is found twice, and not missed.
func merge(order func(x, y Entry) int, limit int, lists ...list) (found []Entry, more bool, err error) {
	var bound *Entry // what follows it may lack entries
	for _, next := range lists {
		part, cut, err := next(bound)
		if err != nil {
			return nil, false, err
		}
		if found = append(found, part...); cut && (bound == nil || order(part[len(part)-1], *bound) < 0) {
			bound = &part[len(part)-1]
		}
	}
	found = slices.DeleteFunc(found, func(e Entry) bool { return bound != nil && order(e, *bound) > 0 })
	slices.SortStableFunc(found, order)
	found = slices.CompactFunc(found, func(x, y Entry) bool { return x.Position == y.Position })
	return found[:min(len(found), limit)], bound != nil || len(found) > limit, nil
}

// gather is merge, with the bodies.
func (r Reader) gather(order func(x, y Entry) int, limit int, lists ...list) (found []Entry, more bool, err error) {
	const tries = 5
	for try, cut := 1, false; ; try++ {
		if found, more, err = merge(order, limit, lists...); err == nil {
			found, cut, err = r.unpack(found)
		}
		if !errors.Is(err, errGone) || try == tries {
			return found, more || cut, err
		}
	}
}

// Bodies returns the position and body of the kept entries in a range, and
// whether it left out the rest for their size.
func (r Reader) Bodies(from, until int64) ([]Entry, bool, error) {
	const inRange = `WHERE position >= $1 AND position < $2 ORDER BY position`
	return r.gather(inLogOrder, maxPageEntries, func(*Entry) ([]Entry, bool, error) {
		return page(r, func(e *Entry) []any { return []any{&e.Position, &e.Body} }, `SELECT position, body FROM entries `+inRange, from, until)
	}, func(*Entry) ([]Entry, bool, error) {
		found, err := all(r, func(e *Entry) []any { e.inPack = true; return []any{&e.Position, &e.pack} },
			`SELECT position, pack FROM packed `+inRange+` LIMIT $3`, from, until, maxPageEntries+1)
		return found, false, err
	})
}

// EntriesOf returns the first entries under an id.
func (r Reader) EntriesOf(id string, limit int) ([]Entry, error) {
	found, _, err := r.gather(inLogOrder, limit+sharedTags, func(*Entry) ([]Entry, bool, error) {
		return page(r, entryFields, selectEntries+`WHERE e.id = $1 AND e.id <> '' ORDER BY e.position + 0 LIMIT $2`, id, limit)
	}, func(*Entry) ([]Entry, bool, error) {
		return r.packedPage(limit+sharedTags, `WHERE e.id = $1 ORDER BY e.position + 0 LIMIT $2`, idTag(id), limit+sharedTags)
	})
	found = slices.DeleteFunc(withTopics(found), func(e Entry) bool { return e.ID != id })
	return found[:min(len(found), limit)], err
}

// EntryAt finds the entry at a position.
func (r Reader) EntryAt(position int64) (Entry, error) {
	found, _, err := r.gather(inLogOrder, 1, func(*Entry) ([]Entry, bool, error) {
		return page(r, entryFields, selectEntries+`WHERE e.position = $1`, position)
	}, func(*Entry) ([]Entry, bool, error) {
		return r.packedPage(1, `WHERE e.position = $1`, position)
	})
	if len(found) == 0 {
		return Entry{}, cmp.Or(err, ErrNotFound)
	}
	return withTopics(found)[0], nil
}

// PlanRequest finds the first step of a plan, in a span of time.
func (r Reader) PlanRequest(plan string, fromMS, untilMS int64) (Entry, error) {
	return one(r, entryFields, selectEntries+`WHERE e.kind = 'approval' AND e.kind <> 'decision' AND e.time_ms >= $2 AND e.time_ms < $3
		AND `+inPlan("e", "$1")+` ORDER BY e.time_ms, e.position LIMIT 1`, plan, fromMS, untilMS)
}

// FirstSince returns the lowest position among the entries since a time, or else none.
func (r Reader) FirstSince(sinceMS, none int64) (int64, error) {
	return one(r, single[int64], `SELECT coalesce(min(position + 0), $2) FROM (SELECT position FROM entries WHERE kind <> '' AND time_ms >= $1
		UNION ALL SELECT position FROM packed WHERE pack >= 0 AND time_ms >= $1) since`, sinceMS, none)
}

// CountEntries counts the kept entries in a range.
func (r Reader) CountEntries(from, until int64) (int64, error) {
	const inRange = ` WHERE position >= $1 AND position < $2)`
	return one(r, single[int64], `SELECT (SELECT count(*) FROM entries`+inRange+` + (SELECT count(*) FROM packed`+inRange, from, until)
}

// Timings returns the time, tool, verdict and duration of a verifier's latest decisions.
func (r Reader) Timings(verifier string, sinceMS int64, limit int) ([]Entry, error) {
	const latest = `AND time_ms >= $2 AND micros > 0 ORDER BY time_ms DESC LIMIT $3`
	found, _, err := merge(newestFirst, limit, func(*Entry) ([]Entry, bool, error) {
		found, err := all(r, func(e *Entry) []any { return []any{&e.Position, &e.TimeMS, &e.Tool, &e.Verdict, &e.Micros} },
			`SELECT position, time_ms, tool, verdict, micros FROM entries WHERE verifier = $1 AND verifier <> '' `+latest, verifier, sinceMS, limit)
		return found, false, err
	}, func(*Entry) ([]Entry, bool, error) {
		found, err := all(r, func(e *Entry) []any { return []any{&e.Position, &e.TimeMS, &e.pack, &e.Tool, &e.Verdict, &e.Micros} },
			`SELECT position, time_ms, pack, CAST(tool AS TEXT), verdict, micros FROM packed WHERE verifier = $1 AND verifier <> 0 `+latest, tag(verifier), sinceMS, limit)
		if err == nil {
			found, err = r.nameTools(found)
		}
		return found, false, err
	})
	return found, err
}

// nameTools replaces the tag in each Tool by its text, which it takes from as few packs as it can.
// It leaves out the entries whose tool no readable pack tells.
func (r Reader) nameTools(entries []Entry) (named []Entry, err error) {
	tags, names, read := map[int64]string{}, map[string]string{}, map[int64]bool{}
	for _, e := range entries {
		tags[e.Position] = e.Tool
	}
	for _, e := range entries {
		if _, known := names[e.Tool]; !known && !read[e.pack] {
			bodies, err := r.packAt(e.pack)
			if read[e.pack] = true; err != nil && !unreadable(err) {
				return nil, err
			}
			for _, b := range bodies {
				if _, known := names[tags[b.Position]]; !known && tags[b.Position] != "" {
					names[tags[b.Position]] = withTopics([]Entry{{Body: b.Body}})[0].Tool
				}
			}
		}
		if name, known := names[e.Tool]; known {
			e.Tool = name
			named = append(named, e)
		}
	}
	return named, nil
}
