package store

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
