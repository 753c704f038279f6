package store

import (
	"database/sql"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

// Party is an enrolled key.
type Party struct {
	DID       string
	Kind      api.PartyKind
	Name      string
	Owner     string
	Ceiling   string // a lead's grant, as JSON
	Audience  string
	Roles     string // separated by spaces
	RuleOfTwo bool
	// Attributes are a lead's, as JSON, or empty.
	Attributes string
	// Provider and Claims, which is JSON, are set for a workload's lead.
	Provider, Claims                string
	SignIn, UsersOnly, AcceptBearer bool
	CreatedMS                       int64
	RemovedMS                       int64
}

// Keyless reports whether p is a lead whose key was thrown away.
func (p Party) Keyless() bool { return p.Provider != "" || p.SignIn }

// usersOnly starts the stored ceiling of such a lead. An older replica would ignore
// a column and give the lead its own root, but it refuses a grant with this member.
const usersOnly = `{"users_only":true,`

func (p Party) storedCeiling() string {
	if p.UsersOnly {
		return usersOnly + p.Ceiling[1:]
	}
	return p.Ceiling
}

type ceilingColumn struct{ *Party }

func (c ceilingColumn) Scan(value any) error {
	var stored sql.NullString
	err := stored.Scan(value)
	if c.Ceiling, c.UsersOnly = strings.CutPrefix(stored.String, usersOnly); c.UsersOnly {
		c.Ceiling = "{" + c.Ceiling
	}
	return err
}

const selectParties = `SELECT did, kind, name, owner, ceiling, audience, roles, rule_of_two,
	provider, claims, sign_in, accept_bearer, attributes, created_ms, removed_ms FROM parties `

func partyFields(p *Party) []any {
	return []any{
		&p.DID, &p.Kind, &p.Name, &p.Owner, ceilingColumn{p}, &p.Audience, &p.Roles, &p.RuleOfTwo,
		&p.Provider, &p.Claims, &p.SignIn, &p.AcceptBearer, &p.Attributes, &p.CreatedMS, &p.RemovedMS,
	}
}

// Party finds the party that has or had a key.
func (r Reader) Party(did string) (Party, error) {
	return one(r, partyFields, selectParties+`WHERE did = $1`, did)
}

// PartyNamed finds the party that has a name now.
func (r Reader) PartyNamed(kind api.PartyKind, name string) (Party, error) {
	return one(r, partyFields, selectParties+`WHERE kind = $1 AND name = $2 AND removed_ms = 0`, kind, name)
}

// NameWasUsed reports whether a party ever had a name.
func (r Reader) NameWasUsed(kind api.PartyKind, name string) (bool, error) {
	count, err := one(r, single[int], `SELECT count(*) FROM parties WHERE kind = $1 AND name = $2`, kind, name)
	return count > 0, err
}

// Parties lists the current parties of a kind whose names follow after.
func (r Reader) Parties(kind api.PartyKind, after string, limit int) ([]Party, error) {
	return all(r, partyFields, selectParties+`WHERE kind = $1 AND name > $2 AND removed_ms = 0 ORDER BY name LIMIT $3`, kind, after, limit)
}

// WorkloadLeads lists the current leads that a provider's tokens can prove. They lack
// their ceilings, which can be long.
func (r Reader) WorkloadLeads(provider string) ([]Party, error) {
	return all(r, partyFields, strings.Replace(selectParties, `ceiling`, `''`, 1)+`WHERE provider = $1 AND provider <> '' AND removed_ms = 0`, provider)
}

// AddParty enrols a key.
func (tx *Tx) AddParty(p Party) error {
	err := tx.do(`INSERT INTO parties (did, kind, name, owner, ceiling, audience, roles, rule_of_two, provider, claims, sign_in, accept_bearer, attributes, created_ms)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`, p.DID, p.Kind, p.Name, p.Owner, p.storedCeiling(), p.Audience, p.Roles,
		flag(p.RuleOfTwo), p.Provider, p.Claims, flag(p.SignIn), flag(p.AcceptBearer), p.Attributes, p.CreatedMS)
	if err != nil || p.Kind != api.Verifier {
		return err
	}
	return tx.Revise()
}

// AddFormerParty notes a key that was enrolled and removed in records that are lost.
func (tx *Tx) AddFormerParty(p Party, nowMS int64) error {
	return tx.do(`INSERT INTO parties (did, kind, name, owner, ceiling, audience, roles, created_ms, removed_ms)
		VALUES ($1, $2, $3, '', '', '', '', $4, $4)`, p.DID, p.Kind, p.Name, nowMS)
}

// AmendParty changes all of a party but its key, kind and name.
func (tx *Tx) AmendParty(p Party) error {
	err := tx.do(`UPDATE parties SET owner = $2, ceiling = $3, audience = $4, roles = $5, rule_of_two = $6,
		provider = $7, claims = $8, sign_in = $9, accept_bearer = $10, attributes = $11 WHERE did = $1`,
		p.DID, p.Owner, p.storedCeiling(), p.Audience, p.Roles, flag(p.RuleOfTwo), p.Provider, p.Claims, flag(p.SignIn), flag(p.AcceptBearer), p.Attributes)
	if err != nil {
		return err
	}
	return tx.Revise()
}

// RemoveParty ends an enrolment, and bans its key.
func (tx *Tx) RemoveParty(p Party, stop uint64, nowMS int64) error {
	if err := tx.do(`UPDATE parties SET removed_ms = $2 WHERE did = $1`, p.DID, nowMS); err != nil {
		return err
	}
	if err := tx.AddBlock(Block{Kind: Ban, Target: p.DID, Stop: stop}); err != nil || p.Kind != api.Verifier {
		return err
	}
	return tx.Revise()
}

// HasAdmin reports whether an operator has the role admin.
func (r Reader) HasAdmin() (bool, error) {
	count, err := one(r, single[int], `SELECT count(*) FROM parties WHERE kind = $1 AND removed_ms = 0 AND ' ' || roles || ' ' LIKE $2`,
		api.Operator, "% "+string(api.Admin)+" %")
	return count > 0, err
}

// LastVerifierChange returns when a verifier was last moved, removed or otherwise
// changed, or zero. It asks the record, which every release writes in the change's
// own transaction. A change that is still queued counts as made now.
func (r Reader) LastVerifierChange(nowMS int64) (int64, error) {
	return one(r, single[int64], `SELECT coalesce(
		(SELECT CAST($2 AS BIGINT) FROM events WHERE body LIKE $1 LIMIT 1),
		(SELECT time_ms FROM entries WHERE kind = 'change' AND kind <> 'decision' AND body LIKE $1 ORDER BY time_ms DESC LIMIT 1), 0)`,
		`%"change":{"before":{"kind":"verifier"%`, nowMS)
}

// SameButForAttributes lets a root be issued while a job updates them: policy reads them at each call.
func (p Party) SameButForAttributes(other Party) bool {
	p.Attributes = other.Attributes
	return p == other
}
