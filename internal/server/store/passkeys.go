package store

import (
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// Passkey is a WebAuthn credential of a party's. Change one only in an Exclusive transaction.
type Passkey struct {
	ID, Name, Issuer      string
	Credential, PublicKey string
	AddedMS, RemovedMS    int64
	// Owner has only its DID, kind and name.
	Owner Party
}

//nolint:gosec // these are queries, not passwords
const (
	selectPasskeys = `SELECT k.id, k.name, k.issuer, k.credential, k.public_key, k.added_ms, k.removed_ms, p.did, p.kind, p.name
		FROM passkeys k JOIN parties p ON p.did = k.owner `
	// passkeyInUse looks at the party too, since an older replica removes one and leaves its passkeys.
	passkeyInUse = ` k.removed_ms = 0 AND p.removed_ms = 0 `
)

func passkeyFields(k *Passkey) []any {
	return []any{&k.ID, &k.Name, &k.Issuer, &k.Credential, &k.PublicKey, &k.AddedMS, &k.RemovedMS, &k.Owner.DID, &k.Owner.Kind, &k.Owner.Name}
}

// Step returns the event for its adding or removal.
func (k Passkey) Step(step, reason string, signed *event.Signature) event.Event {
	e := &event.Passkey{
		ID: k.ID, Step: step, Name: k.Name, Owner: k.Owner.Name, DID: k.Owner.DID, Issuer: k.Issuer, PublicKey: k.PublicKey,
		Reason: reason, Signed: signed,
	}
	if k.Owner.Kind == api.Person {
		e.Subject = k.Owner.Name
	}
	return event.Event{Passkey: e}
}

// Passkey finds one, even if it was removed.
func (r Reader) Passkey(id string) (Passkey, error) {
	return one(r, passkeyFields, selectPasskeys+`WHERE k.id = $1`, id)
}

// PasskeysOf lists those that a party has, oldest first.
func (r Reader) PasskeysOf(did string) ([]Passkey, error) {
	return all(r, passkeyFields, selectPasskeys+`WHERE k.owner = $1 AND`+passkeyInUse+`ORDER BY k.added_ms, k.id`, did)
}

// Passkeys lists those whose ids follow after: everyone's, or those of the owner with a name.
func (r Reader) Passkeys(owner, after string, limit int) ([]Passkey, error) {
	return all(r, passkeyFields, selectPasskeys+`WHERE k.id > $2 AND $1 IN ('', p.name) AND`+passkeyInUse+`ORDER BY k.id LIMIT $3`, owner, after, limit)
}

// PasskeysAdded counts those that a party has added since a time.
func (r Reader) PasskeysAdded(did string, sinceMS int64) (int, error) {
	return one(r, single[int], `SELECT count(*) FROM passkeys WHERE owner = $1 AND added_ms > $2`, did, sinceMS)
}

// AddPasskey stores a passkey.
func (tx *Tx) AddPasskey(k Passkey) error {
	return tx.do(`INSERT INTO passkeys VALUES ($1, $2, $3, $4, $5, $6, $7, 0)`, k.ID, k.Owner.DID, k.Name, k.Issuer, k.Credential, k.PublicKey, k.AddedMS)
}

// RemovePasskey takes one out of use for good.
func (tx *Tx) RemovePasskey(id string, nowMS int64) error {
	return tx.do(`UPDATE passkeys SET removed_ms = $2 WHERE id = $1`, id, nowMS)
}
