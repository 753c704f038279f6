package supervise

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// MayApprove is the right to answer requests. Only operators have rights, so no
// agent can approve.
var MayApprove = authority.NewRight("answer or read requests for approval", api.Admin, api.Approver)

// request is a request for approval that is not stored yet.
type request struct {
	store.Approval
	args  []byte // canonical
	token *token.Token
}

func (s *Supervisor) newRequest(t *token.Token, lead, tool string, args []byte, needed int, why string) request {
	// An onward hop ends with its call, sooner than people answer. Its caller could
	// make the same call itself, so the request is the caller's.
	now, owner := s.a.Now(), s.a.FirstCaller(t.Chain)
	if owner.ID != t.ID() {
		why += "; the verifier " + t.Name + " asks for its caller"
	}
	return request{token: t, args: args, Approval: store.Approval{
		ID: api.ApprovalID.New(now), State: api.Pending, Delegation: owner.ID, Root: t.Chain[0].ID, Lead: lead, Tool: tool,
		CallHash: hashOf(owner.ID, tool, string(args)), Why: why, Needed: needed, CreatedMS: now.UnixMilli(),
		ExpiresMS: min(now.Add(s.Expiry).UnixMilli(), owner.Ends.Time().UnixMilli()),
	}}
}

// release lets a call through if enough people have approved it, and uses the
// approval up. Otherwise it sees that they are asked. The root must be locked.
func (s *Supervisor) release(tx *store.Tx, by authority.Requester, c *call) (*api.Refusal, error) {
	args, refusal := c.shown()
	if refusal != nil {
		return refusal, nil
	}
	wanted := s.newRequest(c.token, c.lead.Name, c.toolID(), args, c.demand.Approvals(), c.why)
	if wanted.Definition = c.definition; c.Call.Tool == "" { // then the scopes are all that names the call
		wanted.Scope = strings.Join(slices.Sorted(slices.Values(c.Call.Scope)), " ")
		wanted.CallHash = hashOf(wanted.CallHash, wanted.Scope)
	}
	if err := tx.BindDefinition(wanted.Lead, wanted.Root, wanted.Tool, wanted.Definition); err != nil {
		return nil, err
	}
	earlier, err := tx.ApprovalsFor(wanted.CallHash, wanted.Definition, wanted.CreatedMS)
	if err != nil {
		return nil, err
	}
	if len(earlier) > 0 { // an approved one sorts first, then a denied one
		return s.releaseBy(tx, c, earlier[0])
	}
	people, standing, err := s.approvers(tx.Reader, wanted.Approval, c.verdict.Call())
	if c.trail.Approval = standing; err != nil || people >= c.demand.Approvals() {
		return nil, err
	}
	if wanted.NotifyMS = wanted.CreatedMS; s.Webhook == nil {
		wanted.NotifyMS = 0
	}
	if refusal, err := s.open(tx, by, wanted); refusal != nil || err != nil {
		return refusal, err
	}
	c.trail.Approval = wanted.ID
	return s.awaiting(wanted.Approval), nil
}

// releaseBy decides a call for which there is a request already.
func (s *Supervisor) releaseBy(tx *store.Tx, c *call, a store.Approval) (*api.Refusal, error) {
	if c.trail.Approval = a.ID; a.State == api.Denied {
		return api.Refuse(api.ReasonPolicy, a.DeniedBy+" denied this call", cmp.Or(a.Note, "do not repeat it")), nil
	}
	// The people are counted again: policy may want more, or one may have left.
	people, _, err := s.approvers(tx.Reader, a, c.verdict.Call())
	if err != nil {
		return nil, err
	}
	if a.Needed = max(a.Needed, c.demand.Approvals()); people < a.Needed {
		a.State = api.Pending
		return s.awaiting(a), tx.PutApproval(a)
	}
	if c.Question {
		return nil, nil
	}
	a.State = api.Used
	return nil, tx.PutApproval(a)
}

func (s *Supervisor) awaiting(a store.Approval) *api.Refusal {
	return api.ApprovalRequired(s.a.Issuer, a.ID, fmt.Sprintf("the call needs the approval of %s (%s)", people(a.Needed), a.Why))
}

func people(n int) string {
	if n == 1 {
		return "one person"
	}
	return fmt.Sprintf("%d people", n)
}

// approvers counts the different operators who approve a call, for this once or
// in advance, and who still have the right. It also names a standing approval.
func (s *Supervisor) approvers(r store.Reader, a store.Approval, call grant.Call) (count int, standingID string, err error) {
	standing, err := r.StandingFor(a, s.a.Now().UnixMilli())
	if err != nil {
		return 0, "", err
	}
	voters := map[string]string{}
	for voter := range strings.FieldsSeq(a.ApprovedBy) {
		voters[voter] = ""
	}
	for _, st := range standing {
		if st.Limit != "" {
			limit, err := token.ParseGrant(st.Limit)
			if err != nil {
				return 0, "", err
			}
			if limit.Allows(grant.Call{Tool: call.Tool, Tier: call.Tier, Args: call.Args, Unread: call.Unread}) != nil {
				continue
			}
		}
		// As with an answer, nobody approves for a chain that they are in.
		if d, err := r.Delegation(a.Delegation); err != nil {
			return 0, "", err
		} else if !authority.InChain(d, st.Operator) {
			voters[st.Operator] = st.ID
		}
	}
	for _, voter := range slices.Sorted(maps.Keys(voters)) {
		operator, err := r.Party(voter)
		if err != nil {
			return 0, "", err
		}
		if MayApprove.HeldBy(operator) {
			count, standingID = count+1, cmp.Or(standingID, voters[voter])
		}
	}
	return count, standingID, nil
}

// open stores a request, unless nobody could answer it or too many are open.
func (s *Supervisor) open(tx *store.Tx, by authority.Requester, wanted request) (*api.Refusal, error) {
	operators, err := tx.Parties(api.Operator, "", 100*pageSize)
	if err != nil {
		return nil, err
	}
	operators = slices.DeleteFunc(operators, func(p store.Party) bool {
		return !MayApprove.HeldBy(p) || slices.ContainsFunc(wanted.token.Chain, func(link token.Link) bool { return link.Agent == p.DID })
	})
	if len(operators) < wanted.Needed && !s.ApproversSignIn {
		return api.Refuse(api.ReasonPolicy, fmt.Sprintf("the call needs the approval of %s, and there are not that many approvers", people(wanted.Needed)),
			"an admin can add one with \"mandat operator add NAME --role approver\""), nil
	}
	counts, err := tx.CountOpen(wanted.Lead, wanted.Root)
	if err != nil {
		return nil, err
	}
	if counts[0] >= maxOpenPerLead || counts[1] >= maxOpenPerTree {
		return api.Refuse(api.ReasonDeferred, fmt.Sprintf("too many requests for approval are open: a tree may have %d, and a lead %d", maxOpenPerTree, maxOpenPerLead),
			"try again when some are answered"), nil
	}
	if err := tx.AddApproval(wanted.Approval, s.a.Vault.Seal(wanted.ID, wanted.args)); err != nil {
		return nil, err
	}
	step := stepOf(wanted.Approval, "requested")
	step.ArgsHash, step.Expires = event.HashArgs(wanted.ID, wanted.args), store.Time(wanted.ExpiresMS)
	return nil, s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Approval: step})
}

func stepOf(a store.Approval, step string) *event.Approval {
	return &event.Approval{ID: a.ID, Step: step, Plan: a.Plan, Delegation: a.Delegation, Lead: a.Lead, Tool: a.Tool, Definition: a.Definition}
}
