package store

import (
	"fmt"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

// Viewer is someone who looks at requests and standing approvals. The zero one sees none.
type Viewer struct {
	DID      string
	Operator bool // with a role that approves
	Subject  string
	Groups   []string
}

// Seen has every query by which a person gets at requests and standing approvals.
// What the viewer may not see does not exist for it.
type Seen struct {
	r Reader
	Viewer
}

// SeenBy narrows a whole reader to a viewer.
func (r Reader) SeenBy(v Viewer) Seen { return Seen{r, v} }

const subjectViewer = "subject:"

// viewers returns who sees a request: its subject, and whoever a demand includes.
func (t ApprovalTerms) viewers() (operators bool, others []string) {
	if t.Subject != "" && !strings.HasPrefix(t.Subject, "did:") {
		others = append(others, subjectViewer+t.Subject)
	}
	for _, demand := range t.Demands {
		for _, approver := range demand.Approvers {
			if strings.HasPrefix(approver, api.ByGroup) {
				others = append(others, approver)
			}
			operators = operators || approver == api.ByOperators
		}
	}
	return operators, others
}

// requests is the rule for who sees a request, as a condition. It adds its arguments to a query's.
func (s Seen) requests(args ...any) (rule string, _ []any) {
	keys := []string{subjectViewer + s.Subject}
	for _, group := range s.Groups {
		keys = append(keys, api.ByGroup+group)
	}
	for len(keys)&(len(keys)-1) != 0 { // few lengths make few statements
		keys = append(keys, "")
	}
	places := make([]string, len(keys))
	for i, key := range keys {
		args = append(args, key)
		places[i] = fmt.Sprint("$", len(args))
	}
	rule = `id IN (SELECT approval FROM approval_viewers WHERE viewer IN (` + strings.Join(places, ", ") + `))`
	if s.Operator {
		rule += ` OR coalesce((SELECT operators FROM approval_terms WHERE approval = id), 1) = 1`
	}
	return ` (` + rule + `) `, args
}

// ApprovalsOf returns one request, or those of a plan in order.
func (s Seen) ApprovalsOf(id string) ([]Approval, error) {
	rule, args := s.requests(id)
	return all(s.r, approvalFields, selectApprovals+`WHERE id = $1 AND`+rule+`
		UNION ALL `+selectApprovals+`WHERE plan = $1 AND plan <> '' AND`+rule+`ORDER BY created_ms, id`, args...)
}

// Approvals lists requests before an id, newest first: the open ones, or all.
func (s Seen) Approvals(ended bool, before string, limit int) ([]Approval, error) {
	rule, args := s.requests(before, limit)
	filter := isOpen + `AND id || '' < $1 ORDER BY id || ''`
	switch {
	case ended && s.Operator:
		filter = ` id < $1 ORDER BY id`
	case ended: // from the viewer's few, not through everyone's history
		filter = ` id || '' < $1 ORDER BY id || ''`
	}
	return all(s.r, approvalFields, selectApprovals+`WHERE`+rule+`AND`+filter+` DESC LIMIT $2`, args...)
}

// OpenRequest is a request or a plan in brief. Unless someone MayHaveApproved it, it is pending.
type OpenRequest struct {
	ID              string
	MayHaveApproved bool
}

// Open returns some open requests that have not expired. A plan comes at most twice.
func (s Seen) Open(nowMS int64, limit int) ([]OpenRequest, error) {
	rule, args := s.requests(nowMS, limit)
	return all(s.r, func(o *OpenRequest) []any { return []any{&o.ID, &o.MayHaveApproved} },
		`SELECT DISTINCT coalesce(nullif(plan, ''), id), approved_by <> '' OR lead || ' ' || tool IN
			(SELECT st.lead || ' ' || coalesce(for_tool, st.tool) FROM standing_approvals st LEFT JOIN standing_terms ON standing = st.id)
		FROM approvals WHERE`+isOpen+`AND expires_ms + 0 > $1 AND`+rule+`LIMIT $2`, args...)
}

// seesStanding is the rule for standing approvals: an operator sees all, and anyone else
// their own and those that are limited to their chains. It takes the first three arguments.
const seesStanding = ` ($1 = 1 OR giver = $2 OR (subject = $3 AND subject <> '')) `

// AllStanding returns the standing approvals that hold now, newest first.
func (s Seen) AllStanding(nowMS int64, limit int) ([]Standing, error) {
	return all(s.r, standingFields, selectStanding+`WHERE`+seesStanding+`AND expires_ms > $4 ORDER BY id DESC LIMIT $5`,
		flag(s.Operator), s.DID, s.Subject, nowMS, limit)
}

// StandingOf returns all the standing approvals of a tool that hold now.
func (s Seen) StandingOf(tool string, nowMS int64) ([]Standing, error) {
	return all(s.r, standingFields, selectStanding+`WHERE`+seesStanding+`AND coalesce(for_tool, tool) = $4 AND expires_ms > $5`,
		flag(s.Operator), s.DID, s.Subject, tool, nowMS)
}

// Standing finds a standing approval. Of one that is gone it returns only the giver, and no ID.
func (s Seen) Standing(id string) (st Standing, err error) {
	args := []any{flag(s.Operator), s.DID, s.Subject, id}
	st, err = one(s.r, standingFields, selectStanding+`WHERE`+seesStanding+`AND id = $4`, args...)
	if found, err := Found(err); found || err != nil {
		return st, err
	}
	st.Operator, err = one(s.r, single[string], `SELECT giver FROM standing_terms WHERE`+seesStanding+`AND standing = $4`, args...)
	return st, err
}
