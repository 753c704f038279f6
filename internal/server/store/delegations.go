package store

// Delegation is one hop.
type Delegation struct {
	ID          string
	Path        string
	Parent      string
	Lead        string
	Agent       string
	Subject     string
	Name        string
	Intent      string
	Grant       string // JSON
	Chain       string // JSON, as in a token
	Supervised  bool
	Generation  uint64
	Epoch       uint64
	CreatedMS   int64
	Ends        int64
	RefreshHash []byte
	Stop        uint64
}

const (
	// plainColumns are all but the two that SQLite stores in short.
	plainColumns = `id, path, parent, lead, agent, subject, name, intent, supervised, generation, epoch, created_ms, ends, refresh_hash, stop`

	selectDelegations  = `SELECT ` + plainColumns + `, chain, ` + grantText + ` FROM delegations `
	selectWithoutGrant = `SELECT ` + plainColumns + `, chain, '' FROM delegations `
)

func delegationFields(d *Delegation) []any {
	return []any{
		&d.ID, &d.Path, &d.Parent, &d.Lead, &d.Agent, &d.Subject, &d.Name, &d.Intent,
		&d.Supervised, &d.Generation, &d.Epoch, &d.CreatedMS, &d.Ends, &d.RefreshHash, &d.Stop, wholeChain{d}, &d.Grant,
	}
}

// pageOfDelegations reports whether it stopped short for the size of their grants.
func pageOfDelegations(r Reader, conditions string, args ...any) (page []Delegation, cut bool, err error) {
	size := 0
	full := func(d *Delegation) bool { size += len(d.Grant); return size > maxPageBytes }
	return upTo(r, delegationFields, full, selectDelegations+conditions, args...)
}

// AddDelegation stores new delegations.
func (tx *Tx) AddDelegation(added ...Delegation) (err error) {
	rows := make([][]any, len(added))
	for i, d := range added {
		if !tx.remote() {
			if d, err = tx.compact(d); err != nil {
				return err
			}
		}
		rows[i] = []any{
			d.ID, d.Path, d.Parent, d.Lead, d.Agent, d.Subject, d.Name, d.Intent,
			flag(d.Supervised), d.Generation, d.Epoch, d.CreatedMS, d.Ends, d.RefreshHash, 0, d.Chain, d.Grant,
		}
	}
	return tx.insert(`delegations (`+plainColumns+`, chain, granted)`, rows)
}

// Delegation finds a delegation by id.
func (r Reader) Delegation(id string) (Delegation, error) {
	return one(r, delegationFields, selectDelegations+`WHERE id = $1`, id)
}

// HasDelegation reports whether a delegation has a row.
func (r Reader) HasDelegation(id string) (bool, error) {
	if r.usual[answer{rowExists, id}] {
		return true, nil
	}
	_, err := one(r, single[int], `SELECT 1 FROM delegations WHERE id = $1`, id)
	return Found(err)
}

// LiveNamed returns delegations with a name that are neither over nor stamped
// as stopped, leaving out two keys'. They lack their grants, which can be long.
func (r Reader) LiveNamed(name string, now int64, except [2]string, limit int) ([]Delegation, error) {
	return all(r.fromRoots(now), delegationFields, selectWithoutGrant+`WHERE name = $1 AND name <> '' AND ends > $2
		AND stop + 0 = 0 AND agent NOT IN ($3, $4) LIMIT $5`, name, now, except[0], except[1], limit)
}

// LiveHeld is LiveNamed for the delegations of a key.
func (r Reader) LiveHeld(agent string, now int64, limit int) ([]Delegation, error) {
	return all(r.fromRoots(now), delegationFields, selectWithoutGrant+`WHERE agent = $1 AND agent <> '' AND ends > $2
		AND stop + 0 = 0 LIMIT $3`, agent, now, limit)
}

// LastNamed finds the newest delegation with a name.
func (r Reader) LastNamed(name string) (Delegation, error) {
	// It cannot have ended before the one that ends last began.
	return one(r.fromRoots(0), delegationFields, selectDelegations+`WHERE name = $1 AND name <> ''
		AND ends >= (SELECT created_ms / 1000 FROM delegations WHERE name = $1 AND name <> '' ORDER BY ends DESC LIMIT 1)
		ORDER BY created_ms DESC LIMIT 1`, name)
}

// LastHeld finds the delegation of an agent that ends last.
func (r Reader) LastHeld(agent string) (Delegation, error) {
	return one(r, delegationFields, selectDelegations+`WHERE agent = $1 AND agent <> '' ORDER BY ends DESC LIMIT 1`, agent)
}

// Walk selects delegations in order of path: depth first, parents first.
type Walk struct {
	Under     string // a path; empty for all
	Through   string // an agent that must be in the chain; empty for any
	After     string // a path
	EndsAfter int64
	Limit     int
}

// firstPath selects a path that nothing which ends after $1 comes before. No child
// outlives its root and ids follow time, so that leaves out nearly all that is over.
const firstPath = `SELECT coalesce(min(id || ''), '~') FROM delegations WHERE parent = '' AND ends > $1`

// Walk returns one page of a walk, and whether more may follow.
func (r Reader) Walk(w Walk) (page []Delegation, more bool, err error) {
	// "0" follows "/" and "~" any id, so each bounds exactly a subtree's paths.
	lower, upper := max(w.Under, w.After), w.Under+"0"
	if w.Under == "" {
		r, upper = r.fromRoots(w.EndsAfter), "~"
	}
	if lower == "" && w.EndsAfter != 0 {
		if lower, err = one(r, single[string], firstPath, w.EndsAfter); err != nil {
			return nil, false, err
		}
	}
	page, cut, err := pageOfDelegations(r, `WHERE path >= $1 AND path <> $2 AND path < $3 AND ends + 0 > $4
		AND lead || agent || chain LIKE $5 ORDER BY path LIMIT $6`, lower, w.After, upper, w.EndsAfter, "%"+w.Through+"%", w.Limit)
	return page, cut || len(page) == w.Limit, err
}

// CountLive counts a lead's delegations that are neither over nor stamped as stopped.
func (r Reader) CountLive(lead string, now int64) (int, error) {
	return one(r.fromRoots(now), single[int], `SELECT count(*) FROM delegations WHERE lead = $1 AND ends > $2 AND stop = 0`, lead, now)
}

// Roots returns a lead's roots that are not stamped as stopped, in order of
// their end and id, from after such a pair. Only an empty page is the last.
func (r Reader) Roots(lead string, ends int64, id string, limit int) ([]Delegation, error) {
	page, _, err := pageOfDelegations(r, `WHERE lead = $1 AND stop = 0 AND parent || '' = ''
		AND ends >= $2 AND (ends + 0 > $2 OR id || '' > $3) ORDER BY ends, id LIMIT $4`, lead, ends, id, limit)
	return page, err
}

// Children returns, in order of id, the delegations with a parent that end after a time.
// Only an empty page is the last.
func (r Reader) Children(after string, endsAfter int64, limit int) ([]Delegation, error) {
	page, _, err := pageOfDelegations(r, `WHERE id > $1 AND ends > $2 AND path <> id ORDER BY id LIMIT $3`, after, endsAfter, limit)
	return page, err
}

// Level selects delegations side by side: a parent's children, or the roots.
type Level struct {
	Parent      string
	EndsAfter   int64
	WithStopped bool
}

func (l Level) where() (string, []any) {
	where, key := `parent = $2 AND parent <> '' AND ends + 0 > $1`, l.Parent
	if l.Parent == "" {
		where = `parent = '' AND subject <> $2 AND ends > $1`
	}
	return `WHERE ` + where + ` AND (stop + 0 = 0 OR $3 = 1) `, []any{l.EndsAfter, key, flag(l.WithStopped)}
}

// Level returns the delegations of a level whose ids follow after, oldest first.
func (r Reader) Level(l Level, after string, limit int) ([]Delegation, error) {
	where, args := l.where()
	id := `id`
	if l.Parent == "" {
		id = `id || ''` // or every delegation would be read in order of id
	}
	return all(r, delegationFields, selectDelegations+where+`AND `+id+` > $4 ORDER BY `+id+` LIMIT $5`, append(args, after, limit)...)
}

// CountLevel counts the delegations of a level.
func (r Reader) CountLevel(l Level) (int, error) {
	where, args := l.where()
	return one(r, single[int], `SELECT count(*) FROM delegations `+where, args...)
}
