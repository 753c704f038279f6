package supervise

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// request is a request for approval that is not stored yet.
type request struct {
	store.Approval
	args  []byte // canonical
	token *token.Token
	// scopesOnly is set if the scopes are all that names the call. requested is the call's.
	scopesOnly, requested bool
}

func (s *Supervisor) newRequest(c *call, args []byte) request {
	// An onward hop ends with its call, sooner than people answer. Its caller could
	// make the same call itself, so the request is the caller's.
	t, why := c.token, strings.Join(c.why, "; ")
	now, owner := s.a.Now(), s.a.FirstCaller(t.Chain)
	if owner.ID != t.ID() {
		why += "; the verifier " + t.Name + " asks for its caller"
	}
	wanted := request{token: t, args: args, scopesOnly: c.Call.Tool == "", requested: c.requested, Approval: store.Approval{
		ID: api.ApprovalID.New(now), State: api.Pending, Delegation: owner.ID, Root: t.Chain[0].ID, Lead: c.lead.Name, Tool: c.toolID(),
		Definition: c.definition, Why: why, Needed: largest(c.demands), CreatedMS: now.UnixMilli(),
		ExpiresMS: min(now.Add(s.Expiry).UnixMilli(), owner.Ends.Time().UnixMilli()),
		ApprovalTerms: store.ApprovalTerms{
			Demands: c.demands, Subject: t.Subject, Tier: c.Call.Tier, Unread: c.Call.Unread, Unchecked: c.unchecked != "",
		},
	}}
	if wanted.scopesOnly {
		wanted.Scope = strings.Join(slices.Sorted(slices.Values(c.Call.Scope)), " ")
	}
	wanted.CallHash = wanted.hashFor(owner.ID)
	return wanted
}

// release lets a call through if each of its demands is met and nobody has denied it, and
// uses its request up. Otherwise it sees that people are asked. The root must be locked.
func (s *Supervisor) release(tx *store.Tx, by authority.Requester, c *call) (*api.Refusal, error) {
	args, refusal := c.shown()
	if refusal != nil && len(c.demands) == 0 {
		return nil, nil // nobody can have been asked about it
	} else if refusal != nil {
		return refusal, nil
	}
	wanted := s.newRequest(c, args)
	if err := tx.BindDefinition(wanted.Lead, wanted.Root, wanted.Tool, wanted.Definition); err != nil {
		return nil, err
	}
	votes := s.newCounter(tx.Reader)
	earlier, t, err := votes.earlier(wanted)
	switch {
	case err != nil:
		return nil, err
	case earlier.ID != "":
		return s.releaseBy(tx, by, c, wanted, earlier, t)
	case len(c.demands) == 0:
		return nil, nil
	}
	if t, err = votes.tally(wanted.Approval, args, c.token.Chain.Names); err != nil {
		return nil, err
	} else if t.State == api.Approved {
		c.trail.Approval, c.trail.ApprovedBy = t.By[0].Standing, t.By
		return nil, nil
	}
	if s.Webhook != nil {
		wanted.NotifyMS = wanted.CreatedMS
	}
	if refusal, err := s.open(tx, by, wanted); refusal != nil || err != nil {
		return refusal, err
	}
	c.trail.Approval = wanted.ID
	return s.awaiting(wanted.Approval), nil
}

// earlier returns the stored request that decides a call, if there is one, with its tally
// under the call's own demands. One that someone has answered and that is approved comes
// first, then a denied one, so that no standing approval alone overrules a denial.
func (c *counter) earlier(wanted request) (best store.Approval, its tally, err error) {
	rows, err := c.r.ApprovalsFor(wanted.CallHash, wanted.Definition, wanted.CreatedMS)
	if err != nil {
		return best, its, err
	}
	others, err := inTree(c.r, wanted)
	if err != nil {
		return best, its, err
	}
	var highest int
	for _, a := range append(rows, others...) {
		rank, t := 3, tally{State: api.Denied}
		if a.State != api.Denied {
			if t, err = c.tally(wanted.termsFor(a), wanted.args, wanted.token.Chain.Names); err != nil {
				return best, its, err
			}
			if rank = 1; t.State == api.Approved && len(t.By) > len(t.throughStanding()) {
				rank = 4
			} else if t.State == api.Approved {
				rank = 2
			}
		}
		if rank > highest {
			highest, best, its = rank, a, t
		}
	}
	return best, its, nil
}

// termsFor returns an earlier request for the call, with the demands that the call has now.
func (wanted request) termsFor(a store.Approval) store.Approval {
	a.Subject, a.Tier, a.Unread, a.Unchecked = wanted.Subject, wanted.Tier, wanted.Unread, wanted.Unchecked
	if len(wanted.Demands) > 0 {
		a.Demands, a.Needed, a.Why = wanted.Demands, wanted.Needed, wanted.Why
	}
	return a
}

// releaseBy decides a call for which there is a request already.
func (s *Supervisor) releaseBy(tx *store.Tx, by authority.Requester, c *call, wanted request, stored store.Approval, t tally) (*api.Refusal, error) {
	a := wanted.termsFor(stored)
	if t.State == api.Denied {
		c.trail.Approval = a.ID
		return api.Refuse(api.ReasonPolicy, a.DeniedBy+" denied this call", cmp.Or(a.Note, "do not repeat it")), nil
	}
	if c.trail.LeftToHost && a.Plan == "" { // the host's user may yet say no
		return nil, nil
	}
	// A planned call that may run is used, or it could be denied afterwards. Once approved, it needs no confirmation.
	c.trail.LeftToHost = c.trail.LeftToHost && t.State != api.Approved
	if c.trail.Approval = a.ID; t.State == api.Approved || len(c.demands) == 0 {
		if c.trail.ApprovedBy = t.By; c.Question {
			return nil, nil
		}
		a.State, a.Standing, a.Signed = api.Used, t.throughStanding(), t.signed()
		c.trail.ApprovedHash = event.HashArgs(a.ID, wanted.args)
		return nil, tx.PutApproval(a)
	}
	a.State = api.Pending
	if stored.State == api.Pending && sameDemands(stored.Demands, a.Demands) {
		return s.awaiting(a), tx.PutApproval(a)
	}
	// Policy wants others, or an approval no longer counts.
	if refusal, err := s.unanswerable(tx.Reader, c.token, a.Demands); refusal != nil || err != nil {
		c.trail.Approval = "" // with it, the record would say that a person refused
		return refusal, err
	}
	a.Round++
	err := tx.PutApproval(a)
	if err == nil && s.Webhook != nil {
		err = tx.NotifyAnew(a.ID, wanted.CreatedMS)
	}
	if err != nil {
		return nil, err
	}
	return s.awaiting(a), s.recordRequest(tx, by, a, wanted.args)
}

func (s *Supervisor) awaiting(a store.Approval) *api.Refusal {
	return api.ApprovalRequired(s.a.Issuer, a.ID, fmt.Sprintf("the call needs the approval of %s (%s)", whom(a.Demands...), a.Why))
}

// open stores a request, unless nobody could answer it or too many are open.
func (s *Supervisor) open(tx *store.Tx, by authority.Requester, wanted request) (*api.Refusal, error) {
	if refusal, err := s.unanswerable(tx.Reader, wanted.token, wanted.Demands); refusal != nil || err != nil {
		return refusal, err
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
	return nil, s.recordRequest(tx, by, wanted.Approval, wanted.args)
}

func (s *Supervisor) recordRequest(tx *store.Tx, by authority.Requester, a store.Approval, args []byte) error {
	step := stepOf(a, "requested")
	step.ArgsHash, step.Expires, step.Demands = event.HashArgs(a.ID, args), store.Time(a.ExpiresMS), a.Demands
	return s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Approval: step})
}

func stepOf(a store.Approval, step string) *event.Approval {
	return &event.Approval{
		ID: a.ID, Step: step, Plan: a.Plan, Delegation: a.Delegation, Subject: a.Subject, Lead: a.Lead, Tool: a.Tool, Definition: a.Definition,
	}
}
