package store

import (
	"strconv"
)

// ProviderSettings are those of the replica that started last.
type ProviderSettings struct {
	Digest string
	// Terms and the Earliest that were ever stored are JSON.
	Terms, Earliest string
}

// ProviderSettings is ErrNotFound before the first are stored.
func (r Reader) ProviderSettings() (ProviderSettings, error) {
	return one(r, func(s *ProviderSettings) []any { return []any{&s.Digest, &s.Terms, &s.Earliest} },
		`SELECT digest, terms, earliest FROM provider_settings WHERE id = 1`)
}

// ProviderDigest reads no more than the digest.
func (r Reader) ProviderDigest() (string, error) {
	return one(r, single[string], `SELECT digest FROM provider_settings WHERE id = 1`)
}

// PutProviderSettings replaces all but the earliest terms.
func (tx *Tx) PutProviderSettings(digest, terms string) error {
	return tx.do(`INSERT INTO provider_settings VALUES (1, $1, $2, $2)
		ON CONFLICT (id) DO UPDATE SET digest = excluded.digest, terms = excluded.terms`, digest, terms)
}

// RootIdentity is what a root was made from.
type RootIdentity struct {
	Root     string
	Provider string
	// Digest names the settings that the root was last found to be within.
	Digest string
	Ends   int64
	Claims string // JSON
}

const selectRootIdentities = `SELECT root, provider, digest, ends, claims FROM root_identities `

func rootIdentityFields(i *RootIdentity) []any {
	return []any{&i.Root, &i.Provider, &i.Digest, &i.Ends, &i.Claims}
}

// AddRootIdentity stores the identity of a new root.
func (tx *Tx) AddRootIdentity(i RootIdentity) error {
	return tx.do(`INSERT INTO root_identities VALUES ($1, $2, $3, $4, $5)`, i.Root, i.Provider, i.Digest, i.Ends, i.Claims)
}

// RootIdentity finds a root's identity.
func (r Reader) RootIdentity(root string) (RootIdentity, error) {
	return one(r, rootIdentityFields, selectRootIdentities+`WHERE root = $1`, root)
}

// Unchecked returns some identities that have another digest.
func (r Reader) Unchecked(digest string, limit int) ([]RootIdentity, error) {
	// Two ranges of the index, where <> would read every row.
	return all(r, rootIdentityFields, `SELECT * FROM (`+selectRootIdentities+`WHERE digest < $1 ORDER BY digest LIMIT $2) below
		UNION ALL SELECT * FROM (`+selectRootIdentities+`WHERE digest > $1 ORDER BY digest LIMIT $2) above LIMIT $2`, digest, limit)
}

// SetChecked gives some roots' identities a digest.
func (tx *Tx) SetChecked(roots []string, digest string) error {
	list, args := listOf(roots)
	return tx.do(`UPDATE root_identities SET digest = $`+strconv.Itoa(len(args)+1)+` WHERE root IN `+list, append(args, digest)...)
}

// ForgetRootIdentities drops those of the roots that ended before a time.
func (tx *Tx) ForgetRootIdentities(before int64) error {
	return tx.do(`DELETE FROM root_identities WHERE ends < $1`, before)
}

// Unidentified is like Roots for all users' roots that have no identity, as an older
// release makes them. They lack their grants.
func (r Reader) Unidentified(ends int64, id string, limit int) ([]Delegation, error) {
	return all(r, delegationFields, selectWithoutGrant+`WHERE parent = '' AND stop + 0 = 0
		AND ends >= $1 AND (ends + 0 > $1 OR id || '' > $2) AND subject <> lead
		AND NOT EXISTS (SELECT 1 FROM root_identities WHERE root = delegations.id) ORDER BY ends, id LIMIT $3`, ends, id, limit)
}
