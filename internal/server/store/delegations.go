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

const delegationColumns = `id, path, parent, lead, agent, subject, name, intent, granted, chain,
	supervised, generation, epoch, created_ms, ends, refresh_hash, stop`

const selectDelegations = `SELECT ` + delegationColumns + ` FROM delegations `

func delegationFields(d *Delegation) []any {
	return []any{
		&d.ID, &d.Path, &d.Parent, &d.Lead, &d.Agent, &d.Subject, &d.Name, &d.Intent, &d.Grant, &d.Chain,
		&d.Supervised, &d.Generation, &d.Epoch, &d.CreatedMS, &d.Ends, &d.RefreshHash, &d.Stop,
	}
}

// AddDelegation stores a new delegation.
func (tx *Tx) AddDelegation(d Delegation) error {
	return tx.do(`INSERT INTO delegations (`+delegationColumns+`)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, 0)`,
		d.ID, d.Path, d.Parent, d.Lead, d.Agent, d.Subject, d.Name, d.Intent, d.Grant, d.Chain,
		flag(d.Supervised), d.Generation, d.Epoch, d.CreatedMS, d.Ends, d.RefreshHash)
}

// Delegation finds a delegation by id.
func (r Reader) Delegation(id string) (Delegation, error) {
	return one(r, delegationFields, selectDelegations+`WHERE id = $1`, id)
}

// LiveNamed returns delegations with a name that are neither over nor stamped
// as stopped, leaving out one agent's.
func (r Reader) LiveNamed(name string, now int64, except string, limit int) ([]Delegation, error) {
	return all(r, delegationFields, selectDelegations+`WHERE name = $1 AND name <> '' AND ends > $2
		AND stop + 0 = 0 AND agent <> $3 LIMIT $4`, name, now, except, limit)
}

// LastNamed finds the newest delegation with a name.
func (r Reader) LastNamed(name string) (Delegation, error) {
	// It cannot have ended before the one that ends last began.
	return one(r, delegationFields, selectDelegations+`WHERE name = $1 AND name <> ''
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

// Walk returns one page of a walk.
func (r Reader) Walk(w Walk) (page []Delegation, err error) {
	// "0" follows "/" and "~" any id, so each bounds exactly a subtree's paths.
	lower, upper := max(w.Under, w.After), w.Under+"0"
	if w.Under == "" {
		upper = "~"
	}
	if lower == "" && w.EndsAfter != 0 {
		if lower, err = one(r, single[string], firstPath, w.EndsAfter); err != nil {
			return nil, err
		}
	}
	return all(r, delegationFields, selectDelegations+`WHERE path >= $1 AND path <> $2 AND path < $3 AND ends + 0 > $4
		AND chain LIKE $5 ORDER BY path LIMIT $6`, lower, w.After, upper, w.EndsAfter, "%"+w.Through+"%", w.Limit)
}

// CountLive counts a lead's delegations that are neither over nor stamped as stopped.
func (r Reader) CountLive(lead string, now int64) (int, error) {
	return one(r, single[int], `SELECT count(*) FROM delegations WHERE lead = $1 AND ends > $2 AND stop = 0`, lead, now)
}
