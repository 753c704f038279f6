package store

import "github.com/mandat/mandat/internal/wire/api"

// Vouched is what a provider said of a person, and when.
type Vouched struct {
	Subject, Provider string
	Claims            string // JSON
	CreatedMS         int64
}

// PersonSignIn is a stay that began at a provider.
type PersonSignIn struct {
	Vouched
	// Holder is the hash of a browser's secret, or the DID of a command line's key.
	Holder    string
	Forms     string
	ExpiresMS int64
}

// subjectBlocked is asked at each use, since an older replica's stop deletes no sign-in.
const subjectBlocked = ` EXISTS (SELECT 1 FROM blocks WHERE target = subject AND kind = 'subject') `

// PersonSignIn finds one that has not ended.
func (r Reader) PersonSignIn(holder string, nowMS int64) (PersonSignIn, error) {
	fields := func(s *PersonSignIn) []any {
		return []any{&s.Subject, &s.Provider, &s.Claims, &s.CreatedMS, &s.Holder, &s.Forms, &s.ExpiresMS}
	}
	return one(r, fields, `SELECT subject, provider, claims, created_ms, holder, forms, expires_ms FROM person_sign_ins
		WHERE holder = $1 AND expires_ms > $2 AND generation = (SELECT generation FROM state)
		AND NOT EXISTS (SELECT 1 FROM blocks WHERE target = holder) AND NOT`+subjectBlocked, holder, nowMS)
}

// AddPersonSignIn stores a sign-in, and ends the person's oldest beyond a limit. It takes
// over Forms from those that they have, so that a new sign-in spoils no open tab's form.
func (tx *Tx) AddPersonSignIn(s PersonSignIn, limit int) error {
	err := tx.do(`INSERT INTO person_sign_ins VALUES ($1, $2, $3, $4,
		coalesce((SELECT min(forms) FROM person_sign_ins WHERE subject = $2), $5), (SELECT generation FROM state), $6, $7)`,
		s.Holder, s.Subject, s.Provider, s.Claims, s.Forms, s.CreatedMS, s.ExpiresMS)
	if err != nil {
		return err
	}
	return tx.do(`DELETE FROM person_sign_ins WHERE subject = $1 AND holder <> $2 AND holder NOT IN
		(SELECT holder FROM person_sign_ins WHERE subject = $1 AND holder <> $2 ORDER BY created_ms DESC LIMIT $3)`, s.Subject, s.Holder, limit-1)
}

// EndPersonSignIn removes one, if it is there.
func (tx *Tx) EndPersonSignIn(holder string) error {
	return tx.do(`DELETE FROM person_sign_ins WHERE holder = $1`, holder)
}

// PutLastClaims replaces what is known of a person.
func (tx *Tx) PutLastClaims(v Vouched) error {
	return tx.do(`INSERT INTO last_claims VALUES ($1, $2, $3, $4) ON CONFLICT (subject)
		DO UPDATE SET provider = excluded.provider, claims = excluded.claims, created_ms = excluded.created_ms`,
		v.Subject, v.Provider, v.Claims, v.CreatedMS)
}

// Person is someone's last claims, with the roles that they hold now.
type Person struct {
	Vouched
	Roles   string
	Blocked bool
}

const (
	personParty   = ` kind = '` + string(api.Person) + `' AND name = subject AND removed_ms = 0 `
	selectPersons = `SELECT subject, last_claims.provider, last_claims.claims, last_claims.created_ms, coalesce(roles, ''),` + subjectBlocked +
		`FROM last_claims LEFT JOIN parties ON` + personParty
)

func personFields(p *Person) []any {
	return []any{&p.Subject, &p.Provider, &p.Claims, &p.CreatedMS, &p.Roles, &p.Blocked}
}

// Person finds one by their subject.
func (r Reader) Person(subject string) (Person, error) {
	return one(r, personFields, selectPersons+`WHERE subject = $1`, subject)
}

// Persons lists those whose subjects follow after, and who have a role, are blocked, or have signed in since a time.
func (r Reader) Persons(after string, sinceMS int64, limit int) ([]Person, error) {
	return all(r, personFields, selectPersons+`WHERE subject > $1 AND (roles <> '' OR last_claims.created_ms >= CAST($2 AS BIGINT) OR`+subjectBlocked+
		`) ORDER BY subject LIMIT $3`, after, sinceMS, limit)
}

// ForgetPersons drops the sign-ins that have expired, and the stale claims of those who have
// neither a role nor an approval that may yet count.
func (tx *Tx) ForgetPersons(nowMS, staleMS int64) error {
	if err := tx.do(`DELETE FROM person_sign_ins WHERE expires_ms <= $1`, nowMS); err != nil {
		return err
	}
	return tx.do(`DELETE FROM last_claims WHERE created_ms <= $1 AND NOT EXISTS (SELECT 1 FROM parties WHERE`+personParty+`AND (roles <> ''
		OR did IN (SELECT operator FROM standing_approvals)
		OR EXISTS (SELECT 1 FROM approvals WHERE`+isOpen+`AND approved_by LIKE '%' || did || '%')))`, staleMS)
}

// ForgetRoles makes a person's approvals count no more, for good: a thief may have given
// them. The person's next sign-in with a role makes another party.
func (tx *Tx) ForgetRoles(subject string, nowMS int64) error {
	if err := tx.do(`DELETE FROM last_claims WHERE subject = $1`, subject); err != nil {
		return err
	}
	return tx.do(`UPDATE parties SET removed_ms = $3 WHERE kind = $1 AND name = $2 AND removed_ms = 0`, api.Person, subject, nowMS)
}
