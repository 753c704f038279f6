package store

import "time"

// Account is what a lead or a delegation has spent and touched.
type Account struct {
	ID      string
	Spent   string // JSON
	SinceMS int64
	Labels  string // separated by spaces
}

func accountFields(a *Account) []any { return []any{&a.ID, &a.Spent, &a.SinceMS, &a.Labels} }

// Account finds an account that has been used.
func (r Reader) Account(id string) (Account, error) {
	return one(r, accountFields, `SELECT id, spent, since_ms, labels FROM accounts WHERE id = $1`, id)
}

// LockAccount opens an account that matters until a Unix time, and keeps other
// transactions from it. Lock a chain's accounts from the top down.
func (tx *Tx) LockAccount(id string, until int64) (Account, error) {
	return one(tx.Reader, accountFields, `INSERT INTO accounts VALUES ($1, '{}', 0, '', $2)
		ON CONFLICT (id) DO UPDATE SET until = excluded.until RETURNING id, spent, since_ms, labels`, id, until)
}

// PutAccount changes a locked account.
func (tx *Tx) PutAccount(a Account) error {
	return tx.do(`UPDATE accounts SET spent = $2, since_ms = $3, labels = $4 WHERE id = $1`, a.ID, a.Spent, a.SinceMS, a.Labels)
}

// Ruling is the answer that an attempt got.
type Ruling struct{ CallHash, JSON string }

// Ruling finds an earlier answer.
func (r Reader) Ruling(id string) (Ruling, error) {
	return one(r, func(x *Ruling) []any { return []any{&x.CallHash, &x.JSON} }, `SELECT call_hash, ruling FROM rulings WHERE id = $1`, id)
}

// AddRuling fails if the attempt has one, which undoes a second charge.
func (tx *Tx) AddRuling(id string, r Ruling, until time.Time) error {
	return tx.do(`INSERT INTO rulings VALUES ($1, $2, $3, $4)`, id, r.CallHash, r.JSON, until.Unix())
}

// ChangeRuling replaces an attempt's answer.
func (tx *Tx) ChangeRuling(id, json string) error {
	return tx.do(`UPDATE rulings SET ruling = $2 WHERE id = $1`, id, json)
}

// ForgetSupervision drops the rulings, accounts and standing approvals that were
// over by a time, and the requests that ended before an earlier one.
func (tx *Tx) ForgetSupervision(over, ended time.Time) error {
	for query, bound := range map[string]int64{
		`DELETE FROM rulings WHERE until < $1`:                 over.Unix(),
		`DELETE FROM accounts WHERE until < $1`:                over.Unix(),
		`DELETE FROM standing_approvals WHERE expires_ms < $1`: over.UnixMilli(),
		`DELETE FROM standing_terms WHERE until_ms < $1`:       ended.UnixMilli(),
		`DELETE FROM approvals WHERE expires_ms < $1`:          ended.UnixMilli(),
	} {
		if err := tx.do(query, bound); err != nil {
			return err
		}
	}
	// Ids are in the order of time. This also finds what an older replica has left behind.
	for _, table := range []string{"approval_terms", "approval_viewers"} {
		if err := tx.do(`DELETE FROM ` + table + ` WHERE approval > '' AND approval < (SELECT coalesce(min(id), '~') FROM approvals)`); err != nil {
			return err
		}
	}
	return nil
}
