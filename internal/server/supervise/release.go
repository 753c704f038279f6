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
	args []byte // canonical
	// sent has the arguments alone and as the agent wrote them, if args is more or other than that.
	sent  []byte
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
	wanted.CallHash = wanted.hashFor(owner.ID, args)
	if c.modified != nil || c.unchecked != "" {
		wanted.sent, _ = canonical(c.Call.Args, "") // what cannot be shown was never denied
	}
	if wanted.sent != nil && c.unchecked == "" {
		wanted.SentHash = wanted.hashFor(owner.ID, wanted.sent)
	}
	return wanted
}

// release lets a call through if each of its demands is met and nobody has denied it, and
// uses its request up. Otherwise it sees that people are asked. The root must be locked.
func (s *Supervisor) release(tx *store.Tx, by authority.Requester, c *call) (*api.Refusal, error) {
	args, refusal := c.shown()
	if refusal != nil && len(c.demands) > 0 {
		return refusal, nil
	}
	wanted := s.newRequest(c, args)
	if err := tx.BindDefinition(wanted.Lead, wanted.Root, wanted.Tool, wanted.Definition); err != nil {
		return nil, err
	}
	votes := s.newCounter(tx.Reader)
	earlier, err := votes.earlier(wanted)
	switch {
	case err != nil:
		return nil, err
	case earlier.ID != "":
		return s.releaseBy(tx, by, c, wanted, earlier)
	case len(c.demands) == 0:
		return nil, nil
	}
	if t, err := votes.tally(wanted.Approval, args, c.token.Chain.Names); err != nil {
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

// match is a stored request for a call, under the demands that the call has now.
type match struct {
	store.Approval
	tally   tally
	changed bool // those are not the stored ones
}

// earlier returns the stored request that decides a call, if there is one.
func (c *counter) earlier(wanted request) (best match, err error) {
	rows, err := c.r.ApprovalsFor(wanted.CallHash, wanted.Definition, wanted.CreatedMS)
	if err != nil {
		return best, err
	}
	others, err := inTree(c.r, wanted)
	if err != nil {
		return best, err
	}
	rows = append(rows, others...)
	denials := deniedAmong(rows)
	if len(denials) > 0 {
		best = match{Approval: denials[0], tally: tally{State: api.Denied}}
	}
	for _, stored := range rows {
		if stored.State == api.Denied {
			continue
		}
		m := match{Approval: wanted.termsFor(stored)}
		heed(&m.Approval, denials)
		m.changed = !sameDemands(stored.Demands, m.Demands)
		if m.tally, err = c.tally(m.Approval, wanted.args, wanted.token.Chain.Names); err != nil {
			return best, err
		}
		if m.tally.State == api.Approved && len(m.tally.By) > len(m.tally.throughStanding()) {
			return m, nil // someone has answered this very request
		}
		// People have taken the denial back, but the call wants others too, of whom its plan could not know.
		wantsOthers := stored.AfterDenial && stored.State == api.Approved && len(wanted.Demands) > 0
		if best.ID == "" || wantsOthers || (m.tally.State == api.Approved && best.tally.State == api.Pending) {
			best = m
		}
	}
	return best, nil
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
func (s *Supervisor) releaseBy(tx *store.Tx, by authority.Requester, c *call, wanted request, found match) (*api.Refusal, error) {
	a, t := found.Approval, found.tally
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
	if a.State == api.Pending && !found.changed {
		return s.awaiting(a), tx.PutApproval(a)
	}
	// Policy wants others, or an approval no longer counts.
	if refusal, err := s.unanswerable(tx.Reader, c.token, a.Demands); refusal != nil || err != nil {
		c.trail.Approval = "" // with it, the record would say that a person refused
		return refusal, err
	}
	a.State, a.Round = api.Pending, a.Round+1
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
	if full, err := tooManyOpen(tx.Reader, wanted.Approval); err != nil {
		return nil, err
	} else if full {
		return api.Refuse(api.ReasonDeferred, fmt.Sprintf("too many requests for approval are open: a tree may have %d, and a lead %d", maxOpenPerTree, maxOpenPerLead),
			"try again when some are answered"), nil
	}
	if err := tx.AddApproval(wanted.Approval, s.a.Vault.Seal(wanted.ID, wanted.args)); err != nil {
		return nil, err
	}
	return nil, s.recordRequest(tx, by, wanted.Approval, wanted.args)
}

func tooManyOpen(r store.Reader, a store.Approval) (bool, error) {
	counts, err := r.CountOpen(a.Lead, a.Root)
	if ofLead, ofTree := counts[0], counts[1]; err != nil || ofLead < maxOpenPerLead || ofTree >= maxOpenPerTree {
		return ofTree >= maxOpenPerTree, err
	}
	ofSubject, err := r.CountOpenFor(a.Lead, a.Subject)
	return ofSubject >= openPerSubject, err
}

func (s *Supervisor) recordRequest(tx *store.Tx, by authority.Requester, a store.Approval, args []byte) error {
	step := stepOf(a, event.StepRequested)
	step.ArgsHash, step.Expires, step.Demands = event.HashArgs(a.ID, args), store.Time(a.ExpiresMS), a.Demands
	return s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Approval: step})
}

func stepOf(a store.Approval, step string) *event.Approval {
	return &event.Approval{
		ID: a.ID, Step: step, Plan: a.Plan, Delegation: a.Delegation, Subject: a.Subject, Lead: a.Lead, Tool: a.Tool, Definition: a.Definition,
	}
}
