package store

import (
	"slices"
	"strings"
	"time"
)

// Account is what a lead or a delegation has spent and touched.
type Account struct {
	ID      string
	Spent   string // JSON
	SinceMS int64
	Labels  string // separated by spaces
	Until   int64  // the Unix time up to which it matters
}

const accountColumns = `id, spent, since_ms, labels, until`

func accountFields(a *Account) []any { return []any{&a.ID, &a.Spent, &a.SinceMS, &a.Labels, &a.Until} }

// Account finds an account that has been used.
func (r Reader) Account(id string) (Account, error) {
	return one(r, accountFields, `SELECT `+accountColumns+` FROM accounts WHERE id = $1`, id)
}

// LockAccounts opens accounts, of which it needs the ID and Until, and keeps other transactions
// from them. It locks them in the order given, which must be from the top of their chains down.
func (tx *Tx) LockAccounts(wanted ...Account) (locked []Account, err error) {
	for chunk := range slices.Chunk(wanted, MaxBatch) {
		var args []any
		for _, a := range chunk {
			args = append(args, a.ID, "{}", 0, "", a.Until)
		}
		found, err := all(tx.Reader, accountFields, `INSERT INTO accounts VALUES `+placeholders(len(chunk), 5)+`
			ON CONFLICT (id) DO UPDATE SET until = excluded.until RETURNING `+accountColumns, args...)
		if err != nil {
			return nil, err
		}
		locked = append(locked, found...)
	}
	return locked, nil
}

// PutAccounts changes locked accounts.
func (tx *Tx) PutAccounts(accounts []Account) error {
	for chunk := range slices.Chunk(accounts, MaxBatch) {
		var args []any
		for _, a := range chunk {
			args = append(args, a.ID, a.Spent, a.SinceMS, a.Labels, a.Until)
		}
		err := tx.do(`INSERT INTO accounts VALUES `+placeholders(len(chunk), 5)+`
			ON CONFLICT (id) DO UPDATE SET spent = excluded.spent, since_ms = excluded.since_ms, labels = excluded.labels`, args...)
		if err != nil {
			return err
		}
	}
	return nil
}

// Hops returns the ID, Name, Grant and Ends of each delegation of a path, from the top down.
func (r Reader) Hops(path string) ([]Delegation, error) {
	list, ids := listOf(strings.Split(path, "/"))
	hops, err := all(r, func(d *Delegation) []any { return []any{&d.ID, &d.Name, &d.Grant, &d.Ends} },
		`SELECT id, name, `+grantText+`, ends FROM delegations WHERE id IN `+list+` ORDER BY length(path)`, ids...)
	if err == nil && len(hops) != len(ids) {
		return nil, ErrNotFound
	}
	return hops, err
}

// Ruling is the answer that an attempt got.
type Ruling struct{ ID, CallHash, JSON string }

// Rulings returns the earlier answers of those attempts that have one.
func (r Reader) Rulings(ids ...string) ([]Ruling, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	list, args := listOf(ids)
	return all(r, func(x *Ruling) []any { return []any{&x.ID, &x.CallHash, &x.JSON} }, `SELECT id, call_hash, ruling FROM rulings WHERE id IN `+list, args...)
}

// AddRulings fails if an attempt has one, which undoes a second charge.
func (tx *Tx) AddRulings(rulings []Ruling, until time.Time) error {
	if len(rulings) == 0 {
		return nil
	}
	var args []any
	for _, r := range rulings {
		args = append(args, r.ID, r.CallHash, r.JSON, until.Unix())
	}
	_, err := tx.exec(`INSERT INTO rulings VALUES `+placeholders(len(rulings), 4), args...)
	return err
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
