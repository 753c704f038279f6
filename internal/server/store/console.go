package store

import "strings"

// SignIn is an operator's stay in the console, or a link that starts one.
type SignIn struct {
	Operator  string // its DID
	ExpiresMS int64
}

const (
	signInColumns = ` operator, expires_ms `
	currentSignIn = ` FROM sessions WHERE hash = $1 AND expires_ms > $2 AND generation = (SELECT generation FROM state) `
)

func signInFields(s *SignIn) []any { return []any{&s.Operator, &s.ExpiresMS} }

// AddSignIn stores a sign-in under the hash of its secret.
func (tx *Tx) AddSignIn(hash []byte, s SignIn) error {
	return tx.do(`INSERT INTO sessions VALUES ($1, $2, (SELECT generation FROM state), $3)`, hash, s.Operator, s.ExpiresMS)
}

// SignIn finds a sign-in that has not expired.
func (r Reader) SignIn(hash []byte, nowMS int64) (SignIn, error) {
	return one(r, signInFields, `SELECT`+signInColumns+currentSignIn, hash, nowMS)
}

// TakeSignIn removes a sign-in and returns it, to one caller only.
func (tx *Tx) TakeSignIn(hash []byte, nowMS int64) (SignIn, error) {
	return one(tx.Reader, signInFields, `DELETE`+currentSignIn+`RETURNING`+signInColumns, hash, nowMS)
}

// ForgetSignIns drops those that have expired.
func (tx *Tx) ForgetSignIns(nowMS int64) error {
	return tx.do(`DELETE FROM sessions WHERE expires_ms <= $1`, nowMS)
}

// Level selects delegations side by side: a parent's children, the roots, or
// with Text those anywhere that match it.
type Level struct {
	Parent      string
	Text        string
	EndsAfter   int64
	WithStopped bool
}

func (l Level) from() (string, []any) {
	where, key := `parent = $2 AND parent <> '' AND ends + 0 > $1`, l.Parent
	if l.Text != "" {
		where = `path >= (` + firstPath + `) AND ends + 0 > $1
			AND lower(name || ' ' || intent || ' ' || subject || ' ' || id || ' ' || agent) LIKE lower($2) ESCAPE '!'`
		key = "%" + strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(l.Text) + "%"
	} else if l.Parent == "" {
		where = `parent = '' AND subject <> $2 AND ends > $1`
	}
	return ` FROM delegations WHERE ` + where + ` AND (stop + 0 = 0 OR $3 = 1) `, []any{l.EndsAfter, key, flag(l.WithStopped)}
}

// Level returns the delegations of a level whose ids follow after, oldest first.
func (r Reader) Level(l Level, after string, limit int) ([]Delegation, error) {
	from, args := l.from()
	id := `id`
	if l.Parent == "" {
		id = `id || ''` // or every delegation would be read in order of id
	}
	return all(r, delegationFields, `SELECT `+delegationColumns+from+`AND `+id+` > $4 ORDER BY `+id+` LIMIT $5`, append(args, after, limit)...)
}

// CountLevel counts the delegations of a level.
func (r Reader) CountLevel(l Level) (int, error) {
	from, args := l.from()
	return one(r, single[int], `SELECT count(*)`+from, args...)
}

// Blocks returns the blocks from before a stop's number, newest first, but
// not those on removed keys, which are for good.
func (r Reader) Blocks(before int64, limit int) ([]Block, error) {
	return all(r, blockFields, selectBlocks+`WHERE stop < $1
		AND NOT EXISTS (SELECT 1 FROM parties WHERE did = blocks.target AND removed_ms <> 0) ORDER BY stop DESC LIMIT $2`, before, limit)
}

// CountPending counts the requests that wait for an answer, a plan as one.
func (r Reader) CountPending(nowMS int64) (int, error) {
	return one(r, single[int], `SELECT count(DISTINCT CASE WHEN plan = '' THEN id ELSE plan END) FROM approvals
		WHERE`+isOpen+`AND state = 'pending' AND expires_ms + 0 > $1`, nowMS)
}
