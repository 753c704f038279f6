package supervise

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// ballot is one person's answer to one request.
type ballot struct {
	store.Approval
	approve bool
	note    string
	repeat  bool // their approval counts already
}

// answering is an answer that has been checked, and of which nothing is stored yet.
type answering struct {
	voter      voter
	delegation store.Delegation
	// ballots leave out the requests that have ended.
	ballots []ballot
	// standing is set for an "always". It is stored already if that is a repeat.
	standing *store.Standing
	repeat   bool
}

// Answer approves or denies a request, or calls of a plan. One denial ends a request, even
// an approved one, if its call has not been made. To answer again as before changes nothing.
func (s *Supervisor) Answer(ctx context.Context, by authority.Requester, answer api.ApprovalAnswer) (list api.ApprovalList, err error) {
	r := s.a.Store.Read(ctx)
	checked, err := s.checkAnswer(r, by, answer)
	if err != nil {
		return list, err
	}
	if checked.voter.DID == "" {
		if by, err = s.withParty(ctx, by); err != nil {
			return list, err
		}
	}
	err = s.a.Act(ctx, by, func(tx *store.Tx) (err error) {
		if _, _, err = lockRequests(tx, answer.ID); err != nil {
			return err
		}
		if checked, err = s.checkAnswer(tx.Reader, by, answer); err != nil {
			return err
		}
		signed, err := s.signature(tx, by, checked, answer)
		if err != nil {
			return err
		}
		return s.storeAnswer(tx, by, checked, &signer{signed})
	})
	if err != nil {
		return list, err
	}
	if list, err = s.lookAs(r, by, checked.voter).show(answer.ID); checked.standing != nil {
		list.Standing = []api.Standing{describeStanding(*checked.standing, checked.voter, checked.voter)}
	}
	return list, err
}

// withParty gives a person their party, in whose name a browser's answer is recorded.
func (s *Supervisor) withParty(ctx context.Context, by authority.Requester) (authority.Requester, error) {
	party, err := s.a.PartyOf(ctx, by)
	if err == nil && by.DID.IsZero() {
		by.DID, err = did.Parse(party.DID)
	}
	return by, err
}

// checkAnswer works out what an answer would do, or refuses all of it.
func (s *Supervisor) checkAnswer(r store.Reader, by authority.Requester, answer api.ApprovalAnswer) (c answering, err error) {
	if c.voter, err = s.asker(r, by); err != nil {
		return c, err
	}
	rows, d, err := findAmong(r.SeenBy(c.voter.Viewer), r, answer.ID)
	if err != nil {
		return c, err
	}
	if c.delegation = d; c.voter.inChain(d, by) {
		return c, api.AccessDenied.Errorf("this key is an agent in the chain that asks, so it cannot answer")
	}
	ballots, err := ballotsOf(answer, rows)
	if err != nil {
		return c, err
	}
	// An answer to a whole plan passes over the calls that it cannot reach, if it reaches any.
	var unfit []error
	votes := s.newCounter(r)
	for _, b := range ballots {
		state := s.stateOf(b.Approval, d)
		if b.approve && c.voter.hasApproved(b.Approval) {
			if b.repeat, err = votes.counts(b.Passkeys[c.voter.DID]); err != nil {
				return c, err
			}
		}
		if err := c.voter.mayCast(b, state); err != nil {
			unfit = append(unfit, err)
		} else if state.IsOpen() {
			c.ballots = append(c.ballots, b)
		}
	}
	if len(unfit) == len(ballots) || (len(unfit) > 0 && len(answer.Calls) > 0) {
		return c, unfit[0]
	}
	if answer.Always != nil {
		c.standing, c.repeat, err = s.newStanding(r, c, ballots, *answer.Always)
	}
	return c, err
}

func ballotsOf(answer api.ApprovalAnswer, rows []store.Approval) (ballots []ballot, err error) {
	if err := authority.CheckText(api.InvalidRequest, "the note", answer.Note, maxNoteBytes); err != nil {
		return nil, err
	}
	if len(answer.Calls) == 0 {
		for _, a := range rows {
			ballots = append(ballots, ballot{Approval: a, approve: answer.Approve, note: answer.Note})
		}
		return ballots, nil
	}
	if answer.Approve {
		return nil, api.InvalidRequest.Errorf("an answer has either approve or calls")
	}
	for _, call := range answer.Calls {
		i := slices.IndexFunc(rows, func(a store.Approval) bool { return a.ID == call.ID })
		switch {
		case i < 0:
			return nil, api.NotFound.Errorf("there is no call %.40q in %s", call.ID, answer.ID)
		case slices.ContainsFunc(ballots, func(b ballot) bool { return b.ID == call.ID }):
			return nil, api.InvalidRequest.Errorf("the call %s is answered twice", call.ID)
		}
		if err := authority.CheckText(api.InvalidRequest, "the note", call.Note, maxNoteBytes); err != nil {
			return nil, err
		}
		ballots = append(ballots, ballot{Approval: rows[i], approve: call.Approve, note: cmp.Or(call.Note, answer.Note)})
	}
	return ballots, nil
}

// mayCast is for a voter who sees the request, and so may deny it.
func (v voter) mayCast(b ballot, state api.ApprovalState) error {
	repeat := b.DeniedBy == v.name
	if b.approve {
		repeat = !repeat && v.hasApproved(b.Approval)
	}
	switch {
	case !state.IsOpen() && !repeat:
		return api.Conflict.Errorf("%s can no longer be answered: it is %s", b.ID, state)
	case state.IsOpen() && b.approve && len(v.askedAs(b.Approval)) == 0:
		return api.AccessDenied.Errorf("%s may deny %s, but is not among its approvers: %s", v.name, b.ID, approversOf(b.Demands))
	}
	return nil
}

func (v voter) hasApproved(a store.Approval) bool {
	return slices.Contains(strings.Fields(a.ApprovedBy), v.DID)
}

// lockRequests is find, with the tree's requests locked against their use.
func lockRequests(tx *store.Tx, id string) ([]store.Approval, store.Delegation, error) {
	rows, d, err := find(tx.Reader, id)
	if err != nil {
		return nil, d, err
	}
	root, err := tx.Delegation(rows[0].Root)
	if err == nil {
		_, err = tx.LockAccounts(store.Account{ID: root.ID, Until: root.Ends})
	}
	if err != nil {
		return nil, d, err
	}
	return find(tx.Reader, id)
}

func (s *Supervisor) storeAnswer(tx *store.Tx, by authority.Requester, c answering, signed *signer) error {
	if c.voter.DID == "" { // a stop and a resume came between
		return errors.New("the party of the person who answers is gone")
	}
	if c.standing != nil && !c.repeat {
		c.standing.Passkey = signed.passkey()
		if err := s.stand(tx, by, c.voter, *c.standing, signed); err != nil {
			return err
		}
	}
	votes := s.newCounter(tx.Reader)
	for _, b := range c.ballots {
		if err := s.vote(tx, by, votes, c, b, signed); err != nil {
			return err
		}
	}
	return nil
}

// vote stores one ballot, on record.
func (s *Supervisor) vote(tx *store.Tx, by authority.Requester, votes *counter, c answering, b ballot, signed *signer) error {
	a := b.Approval
	if b.repeat {
		return nil // one person counts once
	}
	args, err := s.argsOf(tx.Reader, a.ID)
	if err != nil {
		return err
	}
	step := stepOf(a, string(api.Denied))
	step.Operator, step.Note, step.ArgsHash = c.voter.name, b.note, event.HashArgs(a.ID, args)
	if b.approve {
		if step.Step = string(api.Approved); !c.voter.hasApproved(a) {
			a.ApprovedBy = strings.TrimSpace(a.ApprovedBy + " " + c.voter.DID)
		}
		a.SetPasskey(c.voter.DID, signed.passkey())
		t, err := votes.count(a, c.delegation)
		if err != nil {
			return err
		}
		if t.State.IsOpen() { // its end is for upkeep to record
			s.settle(&a, t, c.delegation.Ends*1000)
		}
	} else {
		a.State, a.DeniedBy, a.Note = api.Denied, c.voter.name, b.note
		if a.DeniedAs = c.voter.askedAs(a); c.voter.Subject == a.Subject { // nobody else takes back a user's no
			a.DeniedAs = grant.Approvers{api.BySubject}
		}
		if a.ExpiresMS, err = deniedUntil(tx.Reader, a); err != nil {
			return err
		}
	}
	if err := tx.PutApproval(a); err != nil {
		return err
	}
	return s.a.Record(tx, by, signed.sign(step))
}
