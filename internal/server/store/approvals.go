package store

import (
	"database/sql"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
)

// Approval is a request to release one call. Change one only with its root's
// account locked.
type Approval struct {
	ID   string
	Plan string
	// State is as of the last change. Whether an open one is approved now follows from its votes.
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
	ApprovalTerms
}

// ApprovalTerms is the part of a request that an older replica does not know.
type ApprovalTerms struct {
	Demands []api.Quorum `json:"demands"`
	Subject string       `json:"subject,omitzero"`
	// Tier, Unread and Unchecked are what a limit must know of the call besides its arguments.
	Tier      grant.Tier `json:"tier,omitzero"`
	Unread    string     `json:"unread,omitzero"`
	Unchecked bool       `json:"unchecked,omitzero"`
	// Passkeys has the passkey that signed each vote, if one did, by the voter's DID.
	Passkeys map[string]string `json:"passkeys,omitempty"`
	// Standing names those whose standing approvals counted when it was used.
	Standing []string `json:"standing,omitempty"`
	// Signed names those whose approvals counted then with a passkey's signature.
	Signed []string `json:"signed,omitempty"`
	// SentHash is the CallHash of the call as it was before policy modified it.
	SentHash string `json:"sent_hash,omitzero"`
	// DeniedAs has the approvers of whom one must agree to take its denial back.
	DeniedAs grant.Approvers `json:"denied_as,omitempty"`
	// AfterDenial marks a call that is planned again, for which no standing approval counts.
	AfterDenial bool `json:"after_denial,omitzero"`
	// Round counts the times that people had to be asked anew.
	Round int `json:"round,omitzero"`
}

// SetPasskey notes which passkey signed a voter's approval, or that none did.
func (t *ApprovalTerms) SetPasskey(voter, passkey string) {
	if delete(t.Passkeys, voter); passkey == "" {
		return
	}
	if t.Passkeys == nil {
		t.Passkeys = map[string]string{}
	}
	t.Passkeys[voter] = passkey
}

// Restricted reports whether a demand names others than operators.
func (t ApprovalTerms) Restricted() bool {
	return slices.ContainsFunc(t.Demands, func(q api.Quorum) bool { return !slices.Equal(q.Approvers, grant.Approvers{api.ByOperators}) })
}

// restricted starts the stored state of such a request while it is open. An older replica
// would let any operator answer it. This way it takes it for ended, and shows no arguments.
const restricted = "restricted-"

func (a Approval) storedState() api.ApprovalState {
	if a.State.IsOpen() && a.Restricted() {
		return restricted + a.State
	}
	return a.State
}

// termsColumn comes last in a row, and completes what the others say.
type termsColumn struct{ *Approval }

func (c termsColumn) Scan(value any) error {
	var stored sql.NullString
	err := stored.Scan(value)
	if err == nil && stored.Valid {
		err = json.Unmarshal([]byte(stored.String), &c.ApprovalTerms)
	}
	if !c.Restricted() { // then an older replica may have opened it, or raised Needed
		c.Demands = []api.Quorum{{Approvals: c.Needed, Approvers: grant.Approvers{api.ByOperators}}}
	}
	c.State = api.ApprovalState(strings.TrimPrefix(string(c.State), restricted))
	return err
}

// UnknownDefinition is on a planned call of a tool that was never seen.
const UnknownDefinition = "?"

const (
	selectApprovals = `SELECT id, plan, state, delegation, root, lead, tool, definition, scope, call_hash, why,
		needed, approved_by, denied_by, note, created_ms, expires_ms, notify_ms, notices,
		(SELECT terms FROM approval_terms WHERE approval = id) FROM approvals `
	isOpen = ` state IN ('pending', 'approved', 'restricted-pending', 'restricted-approved') `
)

func approvalFields(a *Approval) []any {
	return []any{
		&a.ID, &a.Plan, &a.State, &a.Delegation, &a.Root, &a.Lead, &a.Tool, &a.Definition, &a.Scope, &a.CallHash, &a.Why,
		&a.Needed, &a.ApprovedBy, &a.DeniedBy, &a.Note, &a.CreatedMS, &a.ExpiresMS, &a.NotifyMS, &a.Notices, termsColumn{a},
	}
}

// AddApproval opens a request.
func (tx *Tx) AddApproval(a Approval, sealedArgs []byte) error {
	err := tx.do(`INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, '', '', '', $14, $15, $16, 0)`,
		a.ID, a.Plan, a.storedState(), a.Delegation, a.Root, a.Lead, a.Tool, a.Definition, a.Scope, a.CallHash, sealedArgs, a.Why,
		a.Needed, a.CreatedMS, a.ExpiresMS, a.NotifyMS)
	if err != nil {
		return err
	}
	return tx.putTerms(a)
}

func (tx *Tx) putTerms(a Approval) error {
	terms, err := json.Marshal(a.ApprovalTerms)
	if err != nil {
		return err
	}
	operators, others := a.viewers()
	err = tx.do(`INSERT INTO approval_terms VALUES ($1, $2, $3) ON CONFLICT (approval)
		DO UPDATE SET operators = excluded.operators, terms = excluded.terms`, a.ID, flag(operators), string(terms))
	if err != nil {
		return err
	}
	err = tx.do(`DELETE FROM approval_viewers WHERE approval = $1`, a.ID)
	for i := 0; err == nil && i < len(others); i++ {
		err = tx.do(`INSERT INTO approval_viewers VALUES ($1, $2) ON CONFLICT DO NOTHING`, a.ID, others[i])
	}
	return err
}

// SealedArgs returns a request's arguments, or nil once it has ended. They can
// be large, so they are read one at a time.
func (r Reader) SealedArgs(id string) ([]byte, error) {
	return one(r, single[[]byte], `SELECT sealed_args FROM approvals WHERE id = $1`, id)
}

// PutApproval stores how a request stands. One that has ended loses its arguments.
func (tx *Tx) PutApproval(a Approval) error {
	err := tx.do(`UPDATE approvals SET state = $2, needed = $3, approved_by = $4, denied_by = $5, note = $6, expires_ms = $7, why = $8
		WHERE id = $1`, a.ID, a.storedState(), a.Needed, a.ApprovedBy, a.DeniedBy, a.Note, a.ExpiresMS, a.Why)
	if err == nil {
		err = tx.putTerms(a)
	}
	if err != nil || a.State.IsOpen() {
		return err
	}
	// A plan's notice is for its other calls too.
	return tx.do(`UPDATE approvals SET sealed_args = NULL, notify_ms = CASE WHEN plan = '' THEN 0 ELSE notify_ms END WHERE id = $1`, a.ID)
}

// ApprovalsOf returns one request, or those of a plan in order.
func (r Reader) ApprovalsOf(id string) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE id = $1
		UNION ALL `+selectApprovals+`WHERE plan = $1 AND plan <> '' ORDER BY created_ms, id`, id)
}

// ApprovalsFor returns the open and denied requests for a call that have not expired.
func (r Reader) ApprovalsFor(callHash, definition string, nowMS int64) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE call_hash = $1 AND expires_ms + 0 > $3 AND state NOT IN ('used', 'expired', 'cancelled')
		AND definition = $2 ORDER BY id || ''`, callHash, definition, nowMS)
}

// CountOpen counts a lead's open requests, and those of one of its trees.
func (r Reader) CountOpen(lead, root string) (counts [2]int, err error) {
	return one(r, func(c *[2]int) []any { return []any{&c[0], &c[1]} },
		`SELECT count(*), count(CASE WHEN root = $2 THEN 1 END) FROM approvals WHERE lead = $1 AND`+isOpen, lead, root)
}

// CountOpenFor counts a lead's open requests for one subject.
func (r Reader) CountOpenFor(lead, subject string) (int, error) {
	return one(r, single[int], `SELECT count(*) FROM approvals WHERE lead = $1 AND`+isOpen+
		`AND (SELECT subject FROM delegations WHERE id = approvals.root) = $2`, lead, subject)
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

// Unnoticed returns requests that the webhook should be told of now, each for its whole plan.
func (r Reader) Unnoticed(nowMS int64, limit int) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+`WHERE notify_ms > 0 AND notify_ms <= $1 ORDER BY notify_ms LIMIT $2`, nowMS, limit)
}

// NotifyAnew has the webhook told of a request again.
func (tx *Tx) NotifyAnew(id string, nowMS int64) error {
	return tx.do(`UPDATE approvals SET notify_ms = $2, notices = 0 WHERE id = $1`, id, nowMS)
}

// Renotify stores the count of tries and the time of the next. It reports false
// if another replica got there first.
func (tx *Tx) Renotify(a Approval, nextMS int64) (bool, error) {
	changed, err := tx.exec(`UPDATE approvals SET notify_ms = $3, notices = $4 WHERE id = $1 AND notify_ms = $2`, a.ID, a.NotifyMS, nextMS, a.Notices)
	return changed == 1, err
}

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
