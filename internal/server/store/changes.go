package store

import (
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// Ban is the kind of the block on a key that was removed. No resume names it.
const Ban revocation.Kind = "ban"

// AmendParty changes all of a party but its key, kind and name.
func (tx *Tx) AmendParty(p Party) error {
	err := tx.do(`UPDATE parties SET owner = $2, ceiling = $3, audience = $4, roles = $5, rule_of_two = $6 WHERE did = $1`,
		p.DID, p.Owner, p.Ceiling, p.Audience, p.Roles, flag(p.RuleOfTwo))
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

// Roots returns a lead's roots that are not stamped as stopped, in order of
// their end and id, from after such a pair.
func (r Reader) Roots(lead string, ends int64, id string, limit int) ([]Delegation, error) {
	return all(r, delegationFields, selectDelegations+`WHERE lead = $1 AND stop = 0 AND parent || '' = ''
		AND ends >= $2 AND (ends + 0 > $2 OR id || '' > $3) ORDER BY ends, id LIMIT $4`, lead, ends, id, limit)
}

// RemoveStandingOf withdraws the standing approvals for a lead's name.
func (tx *Tx) RemoveStandingOf(lead string) error {
	return tx.do(`DELETE FROM standing_approvals WHERE lead = $1`, lead)
}
