package store

import (
	"database/sql"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
)

// Standing is one person's approval in advance.
type Standing struct {
	ID, Lead, Tool, Definition, Scope string
	Limit                             string // a grant as JSON, or empty
	Operator                          string // the giver's DID
	ExpiresMS                         int64
	// As has the approvers that included the giver. It counts as no others.
	As grant.Approvers
	// Subject, if set, is the only one whose chains it covers.
	Subject string
	// Answer is a hash of the answer that gave it, and Passkey what signed that, if one did.
	Answer, Passkey string
}

// onlyFor is what stands for the tool of one that is limited to a subject. An older replica
// finds it for no call, and yet lists it truly, withdraws it, and removes it with its lead.
func onlyFor(subject, tool string) string { return "only for " + subject + ": " + tool }

const selectStanding = `SELECT id, lead, coalesce(for_tool, tool), definition, scope, limit_grant, operator, expires_ms,
	coalesce(given_as, '` + api.ByOperators + `'), coalesce(subject, ''), coalesce(answer, ''), coalesce(passkey, '')
	FROM standing_approvals LEFT JOIN standing_terms ON standing = id `

func standingFields(s *Standing) []any {
	return []any{
		&s.ID, &s.Lead, &s.Tool, &s.Definition, &s.Scope, &s.Limit, &s.Operator, &s.ExpiresMS,
		approversColumn{&s.As}, &s.Subject, &s.Answer, &s.Passkey,
	}
}

type approversColumn struct{ to *grant.Approvers }

func (c approversColumn) Scan(value any) error {
	var stored sql.NullString
	err := stored.Scan(value)
	*c.to = strings.Split(stored.String, "\n")
	return err
}

// AddStanding stores a standing approval.
func (tx *Tx) AddStanding(s Standing) error {
	tool := s.Tool
	if s.Subject != "" {
		tool = onlyFor(s.Subject, s.Tool)
	}
	err := tx.do(`INSERT INTO standing_approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		s.ID, s.Lead, tool, s.Definition, s.Scope, s.Limit, s.Operator, s.ExpiresMS)
	if err != nil {
		return err
	}
	return tx.keepStandingTerms(s)
}

func (tx *Tx) keepStandingTerms(s Standing) error {
	return tx.do(`INSERT INTO standing_terms VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		s.ID, s.Operator, strings.Join(s.As, "\n"), s.Tool, s.Subject, s.Answer, s.Passkey, s.ExpiresMS)
}

// StandingFor returns the standing approvals that hold now for a request's tool and subject, oldest first.
func (r Reader) StandingFor(a Approval, nowMS int64) ([]Standing, error) {
	return all(r, standingFields, selectStanding+`WHERE lead = $1 AND tool IN ($2, $3) AND coalesce(subject, '') IN ('', $4)
		AND definition = $5 AND scope = $6 AND expires_ms > $7 ORDER BY id || ''`,
		a.Lead, a.Tool, onlyFor(a.Subject, a.Tool), a.Subject, a.Definition, a.Scope, nowMS)
}

// RemoveStanding withdraws one. Its terms stay.
func (tx *Tx) RemoveStanding(s Standing) error {
	if err := tx.keepStandingTerms(s); err != nil { // an older replica stores none
		return err
	}
	return tx.do(`DELETE FROM standing_approvals WHERE id = $1`, s.ID)
}

// RemoveStandingOf withdraws the standing approvals for a lead's name.
func (tx *Tx) RemoveStandingOf(lead string) error {
	return tx.do(`DELETE FROM standing_approvals WHERE lead = $1`, lead)
}

// RemoveAllStanding withdraws every standing approval.
func (tx *Tx) RemoveAllStanding() error { return tx.do(`DELETE FROM standing_approvals`) }
