package store

// Code is an authorization code. It stays until it expires, so that a second use is seen.
type Code struct {
	Hash             []byte
	Subject, Mandate string
	Terms            []byte
	// Root is the delegation that it was redeemed for, if it was.
	Root      string
	ExpiresMS int64
}

const currentCodes = `SELECT hash, subject, mandate, terms, root, expires_ms FROM codes
	WHERE expires_ms > $1 AND generation = (SELECT generation FROM state) AND `

func codeFields(c *Code) []any {
	return []any{&c.Hash, &c.Subject, &c.Mandate, &c.Terms, &c.Root, &c.ExpiresMS}
}

// AddCode stores a code that is not yet redeemed.
func (tx *Tx) AddCode(c Code) error {
	return tx.do(`INSERT INTO codes VALUES ($1, $2, $3, $4, '', (SELECT generation FROM state), $5)`,
		c.Hash, c.Subject, c.Mandate, c.Terms, c.ExpiresMS)
}

// Code finds a code that has not expired.
func (r Reader) Code(hash []byte, nowMS int64) (Code, error) {
	return one(r, codeFields, currentCodes+`hash = $2`, nowMS, hash)
}

// CodeOf finds one of a mandate's codes, and a redeemed one if there is any.
func (r Reader) CodeOf(subject, mandate string, nowMS int64) (Code, error) {
	return one(r, codeFields, currentCodes+`subject = $2 AND mandate = $3 ORDER BY root DESC LIMIT 1`, nowMS, subject, mandate)
}

// CountCodes counts a person's codes that have not expired.
func (r Reader) CountCodes(subject string, nowMS int64) (int, error) {
	return one(r, single[int], `SELECT COUNT(*) FROM codes WHERE subject = $1 AND expires_ms > $2`, subject, nowMS)
}

// RedeemCode notes what a code gave. It reports whether the code was still there, and unused.
func (tx *Tx) RedeemCode(hash []byte, root string) (bool, error) {
	changed, err := tx.exec(`UPDATE codes SET root = $2 WHERE hash = $1 AND root = '' AND generation = (SELECT generation FROM state)`, hash, root)
	return changed == 1, err
}

// ForgetCodes drops those that have expired.
func (tx *Tx) ForgetCodes(nowMS int64) error {
	return tx.do(`DELETE FROM codes WHERE expires_ms <= $1`, nowMS)
}

// ForgetCodesOf drops a person's.
func (tx *Tx) ForgetCodesOf(subject string) error {
	return tx.do(`DELETE FROM codes WHERE subject = $1`, subject)
}
