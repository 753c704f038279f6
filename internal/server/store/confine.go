package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/api"
)

// This file alone says what a person may read. Their reader runs the same queries as an
// operator's, but in each of them a table's name stands for the person's part of it.

// In a rule, $me is the person's subject, $tag its tag, and main. leads to the table itself.
const (
	// ownTrees selects their delegations as d, from the roots down.
	ownTrees = ` FROM main.delegations top CROSS JOIN main.delegations d WHERE top.parent = '' AND top.subject = $me` + underTop
	// isOwn is completed by a delegation's id and a bracket.
	isOwn = ` EXISTS (SELECT 1 FROM main.delegations d WHERE d.subject || '' = $me AND d.id = `
	// hitThem is true of a stop s that names them or a delegation of theirs, or halted one.
	hitThem = ` CASE s.kind WHEN 'subject' THEN s.target = $me WHEN 'delegation' THEN` + isOwn + `s.target)
		ELSE EXISTS (SELECT 1` + ownTrees + `AND d.stop + 0 = s.number) END `
)

// visible has the rule of each table that a person may read any of. A query
// finds no row and no column in a table that has none.
var visible = map[string]string{
	"delegations": `SELECT * FROM main.delegations WHERE subject = $me`,
	"accounts":    `SELECT * FROM main.accounts a WHERE` + isOwn + `a.id)`, // not a lead's, which others spend from
	"stops":       `SELECT * FROM main.stops s WHERE` + hitThem,
	"blocks":      `SELECT * FROM main.blocks b WHERE b.kind = 'all' OR EXISTS (SELECT 1` + ownTrees + `AND d.agent || '' = b.target)`,

	"shared_grants": `SELECT * FROM main.shared_grants g WHERE` + isOwn + `g.parent)`,

	// Stops, their confirmations and older steps of approvals have no subject.
	"entries": `SELECT * FROM main.entries e WHERE CASE WHEN e.subject <> '' THEN e.subject = $me
		WHEN e.delegation <> '' THEN` + isOwn + `e.delegation)
		WHEN e.kind IN ('stop', 'repeat', 'confirmation') THEN
			EXISTS (SELECT 1 FROM main.stops s WHERE s.number = CAST(substr(e.id, 6) AS BIGINT) AND` + hitThem + `)
		ELSE false END`,
	// A tag proves nothing, so the delegation must be theirs too. The bodies are then taken from their packs: see packAt.
	"packed": `SELECT * FROM main.packed e WHERE e.subject + 0 IN (0, $tag) AND` + isOwn + `e.delegation)`,

	// Their leads, the verifiers, themselves and whoever halted an agent of theirs, each by name. A lead's
	// ceiling, owner, claims and attributes are about all its users.
	"parties": `SELECT did, kind, name, '' AS owner, '' AS ceiling, audience, '' AS roles, rule_of_two,
			provider, '{}' AS claims, sign_in, accept_bearer, '' AS attributes, created_ms, removed_ms
		FROM main.parties p WHERE CASE WHEN p.kind = 'verifier' OR (p.kind = 'person' AND p.name = $me) THEN true
		WHEN p.kind = 'lead' THEN EXISTS (SELECT 1 FROM main.delegations WHERE parent = '' AND subject = $me AND lead || '' = p.did)
		ELSE EXISTS (SELECT 1 FROM (SELECT DISTINCT d.stop + 0 AS number` + ownTrees + `) s CROSS JOIN main.entries e
			WHERE e.id = 'stop_' || s.number AND e.id <> '' AND e.body LIKE '%"by":"' || p.did || '"%') END`,

	// These are about nobody, and tell when a stop is final, and how far the record is packed.
	"packing":   `SELECT * FROM main.packing`,
	"state":     `SELECT * FROM main.state`,
	"instances": `SELECT * FROM main.instances`,
}

const (
	// confinedPlaces is how many queries all people together can have running, and one person half.
	// That leaves connections to operators and leases. Searches can be slow, and get only some of them.
	confinedPlaces, searchPlaces = 4, 2

	confinedTimeout = 10 * time.Second
)

// ReadFor returns a reader of one person's part of what is committed.
func (s *Store) ReadFor(ctx context.Context, subject string) Reader {
	return Reader{ctx: ctx, run: confined{store: s, subject: subject}}
}

// Subject returns the person to whom the reader is confined, or "".
func (r Reader) Subject() string {
	c, _ := r.run.(confined)
	return c.subject
}

// Searching is for queries that may pass over many rows. However many
// people search, the others' pages and stops go on. A whole reader stays as it is.
func (r Reader) Searching() Reader {
	if c, ok := r.run.(confined); ok {
		c.searching = true
		r.run = c
	}
	return r
}

// fromRoots is for a query whose own index would lead a person through everyone's delegations. They
// reach theirs from those of their roots that end after a Unix time. A whole reader stays as it is.
func (r Reader) fromRoots(endsAfter int64) Reader {
	if c, ok := r.run.(confined); ok {
		c.rootsEndAfter = &endsAfter
		r.run = c
	}
	return r
}

type confined struct {
	store         *Store
	subject       string
	rootsEndAfter *int64
	searching     bool
}

func (confined) ExecContext(context.Context, string, ...any) (sql.Result, error) {
	return nil, errors.New("a confined reader changes nothing")
}

func (c confined) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if c.subject == "" { // entries about nobody have that
		return nil, errors.New("a confined reader needs a subject")
	}
	names := strings.NewReplacer(`$me`, after(args, 1), `$tag`, after(args, 2), `main.`, c.store.schema+`.`)
	args = append(slices.Clip(args), c.subject, tag(c.subject))
	shadows, lower := `person AS (SELECT CAST($me AS TEXT), CAST($tag AS BIGINT))`, strings.ToLower(query)
	for _, table := range tables() {
		if !strings.Contains(lower, table) {
			continue
		}
		rule, ok := visible[table]
		if !ok {
			rule = `SELECT 1 AS is_not_for_people WHERE false`
		} else if table == "delegations" && c.rootsEndAfter != nil { // the limit keeps the query's conditions out of the plan
			args = append(args, *c.rootsEndAfter)
			rule = `SELECT d.*` + ownTrees + `AND top.ends > ` + after(args, 0) + ` LIMIT 9223372036854775807`
		}
		shadows += `, ` + table + ` AS NOT MATERIALIZED (` + rule + `)`
	}
	shadows = names.Replace(shadows)
	if with := ownWith().FindString(query); with != "" {
		query = with + shadows + `, ` + query[len(with):]
	} else {
		query = `WITH ` + shadows + ` ` + query
	}
	return c.store.QueryContext(ctx, query, args...)
}

// inTurn waits for one of the person's places, and bounds the query that then runs in it.
func (c confined) inTurn(ctx context.Context, query func(context.Context) error) error {
	if c.searching {
		if c.store.searches.Take(ctx, c.subject, 1) != nil {
			return errBusy("searches")
		}
		defer c.store.searches.Give(c.subject, 1)
	}
	if c.store.people.Take(ctx, c.subject, 1) != nil {
		return errBusy("requests")
	}
	defer c.store.people.Give(c.subject, 1)
	bounded, cancel := context.WithTimeout(ctx, confinedTimeout)
	defer cancel()
	err := query(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return api.Unavailable.Errorf("the query took over %v", confinedTimeout).WithHint("ask for less, such as a shorter time")
	}
	return err
}

func errBusy(with string) error {
	return api.Unavailable.Errorf("the authority is busy with your other %s, or with other people's", with).WithHint("try again")
}

var ownWith = lazy.Regexp(`^\s*WITH\s+(RECURSIVE\s+)?`)

// tables returns every table that the migrations make, so that a new one is hidden unasked.
var tables = sync.OnceValue(func() (names []string) {
	create := regexp.MustCompile(`(?i)(?:CREATE\s+(?:TABLE|VIEW)(?:\s+IF\s+NOT\s+EXISTS)?|RENAME\s+TO)\s+(\w+)`)
	files, _ := fs.Glob(migrationFiles, "migrations/*") // they are embedded
	for _, file := range files {
		text, _ := migrationFiles.ReadFile(file)
		for _, match := range create.FindAllSubmatch(text, -1) {
			names = append(names, strings.ToLower(string(match[1])))
		}
	}
	return names
})
