package store

import "github.com/mandat/mandat/internal/wire/api"

// Approval is a request to release one call. Change one only with its root's
// account locked.
type Approval struct {
	ID         string
	Plan       string
	State      api.ApprovalState
	Delegation string
	Root       string
	Lead       string
	Tool       string
	Definition string
	Scope      string
	CallHash   string
	Why        string
	Needed     int
	ApprovedBy string
	DeniedBy   string
	Note       string
	CreatedMS  int64
	ExpiresMS  int64
	NotifyMS   int64
	Notices    int
}

// UnknownDefinition is on a planned call of a tool that was never seen.
const UnknownDefinition = "?"

const (
	selectApprovals = `SELECT id, plan, state, delegation, root, lead, tool, definition, scope, call_hash, why,
		needed, approved_by, denied_by, note, created_ms, expires_ms, notify_ms, notices FROM approvals `
	isOpen = ` state IN ('pending', 'approved') `
)

func approvalFields(a *Approval) []any {
	return []any{
		&a.ID, &a.Plan, &a.State, &a.Delegation, &a.Root, &a.Lead, &a.Tool, &a.Definition, &a.Scope, &a.CallHash, &a.Why,
		&a.Needed, &a.ApprovedBy, &a.DeniedBy, &a.Note, &a.CreatedMS, &a.ExpiresMS, &a.NotifyMS, &a.Notices,
	}
}

// AddApproval opens a request.
func (tx *Tx) AddApproval(a Approval, sealedArgs []byte) error {
	return tx.do(`INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, '', '', '', $14, $15, $16, 0)`,
		a.ID, a.Plan, a.State, a.Delegation, a.Root, a.Lead, a.Tool, a.Definition, a.Scope, a.CallHash, sealedArgs, a.Why,
		a.Needed, a.CreatedMS, a.ExpiresMS, a.NotifyMS)
}

// SealedArgs returns a request's arguments, or nil once it has ended. They can
// be large, so they are read one at a time.
func (r Reader) SealedArgs(id string) ([]byte, error) {
	return one(r, single[[]byte], `SELECT sealed_args FROM approvals WHERE id = $1`, id)
}

// PutApproval stores how a request stands. One that has ended loses its arguments.
func (tx *Tx) PutApproval(a Approval) error {
	err := tx.do(`UPDATE approvals SET state = $2, needed = $3, approved_by = $4, denied_by = $5, note = $6, expires_ms = $7
		WHERE id = $1`, a.ID, a.State, a.Needed, a.ApprovedBy, a.DeniedBy, a.Note, a.ExpiresMS)
	if err != nil || a.State == api.Pending || a.State == api.Approved {
		return err
	}
	return tx.do(`UPDATE approvals SET sealed_args = NULL, notify_ms = 0 WHERE id = $1`, a.ID)
}

// ApprovalsOf returns one request, or those of a plan in order.
func (r Reader) ApprovalsOf(id string) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE id = $1
		UNION ALL `+selectApprovals+`WHERE plan = $1 AND plan <> '' ORDER BY created_ms, id`, id)
}

// ApprovalsFor returns the open and denied requests for a call that have not
// expired. A planned call that was denied before its tool was seen is among them.
func (r Reader) ApprovalsFor(callHash, definition string, nowMS int64) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE call_hash = $1 AND expires_ms + 0 > $3
		AND (definition = $2 OR (definition = $4 AND state = 'denied'))
		AND state IN ('pending', 'approved', 'denied') ORDER BY state, id`, callHash, definition, nowMS, UnknownDefinition)
}

// Approvals lists requests before an id, newest first: the pending ones, or all.
func (r Reader) Approvals(ended bool, before string, limit int) ([]Approval, error) {
	filter := isOpen + `AND state = 'pending' AND id || '' < $1 ORDER BY id || ''`
	if ended {
		filter = ` id < $1 ORDER BY id`
	}
	return all(r, approvalFields, selectApprovals+`WHERE`+filter+` DESC LIMIT $2`, before, limit)
}

// CountOpen counts a lead's open requests, and those of one of its trees.
func (r Reader) CountOpen(lead, root string) (counts [2]int, err error) {
	return one(r, func(c *[2]int) []any { return []any{&c[0], &c[1]} },
		`SELECT count(*), count(CASE WHEN root = $2 THEN 1 END) FROM approvals WHERE lead = $1 AND`+isOpen, lead, root)
}

// Lapsed returns open requests that have expired, or whose delegation is stamped as stopped.
func (r Reader) Lapsed(nowMS int64, limit int) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE`+isOpen+`AND (expires_ms + 0 <= $1
		OR EXISTS (SELECT 1 FROM delegations d WHERE d.id = approvals.delegation AND d.stop <> 0)) LIMIT $2`, nowMS, limit)
}

// LastDefinition returns the tool's definition in its newest request.
func (r Reader) LastDefinition(tool string) (string, error) {
	// With "tool = $1", the primary key would give this order too.
	return one(r, single[string], `SELECT definition FROM approvals WHERE tool BETWEEN $1 AND $1 AND definition <> $2
		ORDER BY tool DESC, id DESC LIMIT 1`, tool, UnknownDefinition)
}

// BindDefinition ties a tree's planned calls of a tool to the first definition seen.
func (tx *Tx) BindDefinition(lead, root, tool, definition string) error {
	return tx.do(`UPDATE approvals SET definition = $4 WHERE lead = $1 AND root = $2 AND tool = $3 AND definition = $5 AND`+isOpen,
		lead, root, tool, definition, UnknownDefinition)
}

// Unnoticed returns pending requests that the webhook should be told of now.
func (r Reader) Unnoticed(nowMS int64, limit int) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE`+isOpen+`AND state = 'pending' AND notify_ms BETWEEN 1 AND $1
		ORDER BY notify_ms LIMIT $2`, nowMS, limit)
}

// Renotify stores the count of tries and the time of the next. It reports false
// if another replica got there first.
func (tx *Tx) Renotify(a Approval, nextMS int64) (bool, error) {
	changed, err := tx.exec(`UPDATE approvals SET notify_ms = $3, notices = $4 WHERE id = $1 AND notify_ms = $2`, a.ID, a.NotifyMS, nextMS, a.Notices)
	return changed == 1, err
}

// Standing is one operator's approval in advance.
type Standing struct {
	ID, Lead, Tool, Definition, Scope string
	Limit                             string // a grant as JSON, or empty
	Operator                          string // a DID
	ExpiresMS                         int64
}

const selectStanding = `SELECT id, lead, tool, definition, scope, limit_grant, operator, expires_ms FROM standing_approvals `

func standingFields(s *Standing) []any {
	return []any{&s.ID, &s.Lead, &s.Tool, &s.Definition, &s.Scope, &s.Limit, &s.Operator, &s.ExpiresMS}
}

// AddStanding stores a standing approval.
func (tx *Tx) AddStanding(s Standing) error {
	return tx.do(`INSERT INTO standing_approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		s.ID, s.Lead, s.Tool, s.Definition, s.Scope, s.Limit, s.Operator, s.ExpiresMS)
}

// StandingFor returns the standing approvals that hold now for a request's tool.
func (r Reader) StandingFor(a Approval, nowMS int64) ([]Standing, error) {
	return all(r, standingFields, selectStanding+`WHERE lead = $1 AND tool = $2 AND definition = $3 AND scope = $4 AND expires_ms > $5`,
		a.Lead, a.Tool, a.Definition, a.Scope, nowMS)
}

// AllStanding returns the standing approvals that hold now, newest first.
func (r Reader) AllStanding(nowMS int64, limit int) ([]Standing, error) {
	return all(r, standingFields, selectStanding+`WHERE expires_ms > $1 ORDER BY id DESC LIMIT $2`, nowMS, limit)
}

// RemoveStanding reports whether there was one.
func (tx *Tx) RemoveStanding(id string) (bool, error) {
	removed, err := tx.exec(`DELETE FROM standing_approvals WHERE id = $1`, id)
	return removed > 0, err
}

// RemoveStandingOf withdraws the standing approvals for a lead's name.
func (tx *Tx) RemoveStandingOf(lead string) error {
	return tx.do(`DELETE FROM standing_approvals WHERE lead = $1`, lead)
}

// RemoveAllStanding withdraws every standing approval.
func (tx *Tx) RemoveAllStanding() error { return tx.do(`DELETE FROM standing_approvals`) }

// ResealApprovals replaces the sealed arguments of every request that has them.
func (tx *Tx) ResealApprovals(reseal func(id string, sealed []byte) ([]byte, error)) error {
	ids, err := all(tx.Reader, single[string], `SELECT id FROM approvals WHERE sealed_args IS NOT NULL`)
	if err != nil {
		return err
	}
	for _, id := range ids {
		sealed, err := tx.SealedArgs(id)
		if err == nil {
			sealed, err = reseal(id, sealed)
		}
		if err == nil {
			err = tx.do(`UPDATE approvals SET sealed_args = $2 WHERE id = $1`, id, sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CountPending counts the requests that wait for an answer, a plan as one.
func (r Reader) CountPending(nowMS int64) (int, error) {
	return one(r, single[int], `SELECT count(DISTINCT CASE WHEN plan = '' THEN id ELSE plan END) FROM approvals
		WHERE`+isOpen+`AND state = 'pending' AND expires_ms + 0 > $1`, nowMS)
}
