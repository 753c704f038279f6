package supervise

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// newStanding returns the approval, in advance, of calls like one request's. For an
// answer that has been given before, it returns the one that was stored then.
func (s *Supervisor) newStanding(r store.Reader, c answering, ballots []ballot, always api.Always) (_ *store.Standing, repeat bool, err error) {
	a, now := ballots[0].Approval, s.a.Now()
	switch {
	case len(ballots) != 1 || !ballots[0].approve || a.Definition == store.UnknownDefinition:
		return nil, false, api.InvalidRequest.Errorf("only the approval of a single call that was attempted can be made a standing one")
	case always.Seconds < 1 || always.Seconds > int64(maxStanding.Seconds()):
		return nil, false, api.InvalidRequest.Errorf("a standing approval lasts from a second to %d days", int(maxStanding.Hours()/24))
	}
	st := &store.Standing{
		ID: api.StandingID.New(now), Lead: a.Lead, Tool: a.Tool, Definition: a.Definition, Scope: a.Scope,
		Operator: c.voter.DID, As: c.voter.askedAs(a), ExpiresMS: now.Add(time.Duration(always.Seconds) * time.Second).UnixMilli(),
	}
	if always.SubjectOnly || slices.Contains(st.As, api.BySubject) {
		st.Subject = a.Subject
	}
	if len(always.Limit) > 0 {
		if st.Limit, err = newLimit(always.Limit, a); err != nil {
			return nil, false, err
		}
	}
	st.Answer = hashOf(a.ID, st.Operator, st.Subject, st.Limit, strconv.FormatInt(always.Seconds, 10))
	earlier, err := r.StandingFor(a, now.UnixMilli())
	if err != nil {
		return nil, false, err
	}
	for _, other := range earlier {
		if other.Answer != st.Answer {
			continue
		}
		if counts, err := s.newCounter(r).counts(other.Passkey); counts || err != nil {
			return &other, true, err
		}
	}
	args, err := s.argsOf(r, a.ID)
	if err != nil {
		return nil, false, err
	} else if len(c.ballots) == 0 || args == nil {
		return nil, false, api.Conflict.Errorf("%s has ended, so no standing approval can be made of it", a.ID)
	}
	if given, err := r.SeenBy(store.Viewer{DID: st.Operator}).AllStanding(now.UnixMilli(), maxStandingGiven); err != nil {
		return nil, false, err
	} else if len(given) == maxStandingGiven && !c.voter.Operator {
		return nil, false, api.InvalidRequest.Errorf("a person may have given %d standing approvals", maxStandingGiven).WithHint("withdraw some")
	}
	outside, err := outsideLimit(st.Limit, a, args)
	if outside != nil {
		err = api.InvalidRequest.Errorf("the limit does not allow this very call: %s", outside.Message).WithHint("%s", outside.Hint)
	}
	return st, false, err
}

func newLimit(text []byte, a store.Approval) (string, error) {
	if a.Scope != "" {
		return "", api.InvalidRequest.Errorf("the call names only scopes, so it has no arguments to limit")
	}
	var request grant.Request
	if err := request.UnmarshalJSON(text); err != nil {
		return "", authority.GrantError(err)
	}
	limit, err := request.Ceiling()
	if err != nil {
		return "", authority.GrantError(err)
	}
	if !limit.Offers(a.Tool, grant.Read) || limit.Supervised() {
		return "", api.InvalidRequest.Errorf("the limit must be a grant of the tool %q, without budget, cost, confirm or approvals", a.Tool)
	}
	encoded, err := limit.MarshalJSON()
	return string(encoded), err
}

// outsideLimit says why a limit does not allow a request's call. Without a limit all are allowed.
func outsideLimit(text string, a store.Approval, args []byte) (*grant.Error, error) {
	if text == "" {
		return nil, nil
	}
	limit, err := token.ParseGrant(text)
	if err == nil && a.Unchecked {
		args, err = withoutUnchecked(args)
	}
	if err == nil {
		err = limit.Allows(grant.Call{Tool: a.Tool, Tier: a.Tier, Args: args, Unread: a.Unread})
		if outside, ok := errors.AsType[*grant.Error](err); ok {
			return outside, nil
		}
	}
	return nil, err
}

// stand stores a standing approval, on record.
func (s *Supervisor) stand(tx *store.Tx, by authority.Requester, giver voter, st store.Standing, signed *signer) error {
	if err := tx.AddStanding(st); err != nil {
		return err
	}
	step, shown := standingStep(st, event.StepStanding, giver), describeStanding(st, giver, giver)
	step.Limit, step.Expires = shown.Limit, shown.Expires
	return s.a.Record(tx, by, signed.sign(step))
}

func standingStep(st store.Standing, step string, by voter) *event.Approval {
	return &event.Approval{ID: st.ID, Step: step, Lead: st.Lead, Tool: st.Tool, Definition: st.Definition, Subject: st.Subject, Operator: by.name}
}

// Withdraw ends a standing approval. No call is released by it once this returns. To do so again is no error.
func (s *Supervisor) Withdraw(ctx context.Context, by authority.Requester, ref api.ApprovalRef) (api.None, error) {
	// Neither a stranger nor a repeat must get as far as the exclusive lock.
	if st, _, err := s.withdrawable(s.a.Store.Read(ctx), by, ref.ID); err != nil || st.ID == "" {
		return api.None{}, err
	}
	return api.None{}, s.a.Exclusively(ctx, by, func(tx *store.Tx) error {
		st, asker, err := s.withdrawable(tx.Reader, by, ref.ID)
		if err != nil || st.ID == "" {
			return err
		}
		if err := tx.RemoveStanding(st); err != nil {
			return err
		}
		return s.a.Record(tx, by, event.Event{Approval: standingStep(st, event.StepWithdrawn, asker)})
	})
}

// withdrawable returns a standing approval that the asker may withdraw. It has no ID if it is gone already.
func (s *Supervisor) withdrawable(r store.Reader, by authority.Requester, id string) (st store.Standing, asker voter, err error) {
	if asker, err = s.asker(r, by); err != nil {
		return st, asker, err
	}
	if err = store.ErrNotFound; api.StandingID.Matches(id) {
		st, err = r.SeenBy(asker.Viewer).Standing(id)
	}
	if isMissing(err) {
		err = api.NotFound.Errorf("there is no standing approval %.40q", id).
			WithHint("\"mandat approvals list\" shows them; a single approval is taken back with deny")
	} else if err == nil && !asker.mayWithdraw(st) {
		err = api.AccessDenied.Errorf("only whoever gave %s, or an operator who approves, can withdraw it", id)
	}
	return st, asker, err
}

func (v voter) mayWithdraw(st store.Standing) bool { return v.Operator || v.DID == st.Operator }

// StandingOf lists the standing approvals of a tool that count now. Every operator sees
// them all, as the record has them too, and anyone else their own.
func (s *Supervisor) StandingOf(ctx context.Context, by authority.Requester, tool string) ([]api.Standing, error) {
	r := s.a.Store.Read(ctx)
	p, err := partyWith(r, by, authority.MayLook)
	if err != nil {
		return nil, err
	}
	asker, err := s.voterOf(r, p)
	if err != nil {
		return nil, err
	}
	viewer := asker.Viewer
	viewer.Operator = authority.MayLook.HeldBy(p) && !by.Own
	standing, err := r.SeenBy(viewer).StandingOf(tool, s.a.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	return s.lookAs(r, by, asker).counting(standing, "")
}

// allStanding also has the asker's own that do not count now, so that they can withdraw them before they count again.
func (l *look) allStanding() ([]api.Standing, error) {
	standing, err := l.seen.AllStanding(l.s.a.Now().UnixMilli(), 100*pageSize)
	if err != nil {
		return nil, err
	}
	return l.counting(standing, l.asker.DID)
}

// counting describes those that count now, and any that one DID gave.
func (l *look) counting(standing []store.Standing, orBy string) (shown []api.Standing, err error) {
	for _, st := range standing {
		giver, err := l.voter(st.Operator)
		if err != nil {
			return nil, err
		}
		counts, err := l.counts(st.Passkey)
		if err != nil {
			return nil, err
		}
		if counts = counts && len(giver.among(st.As, st.Subject)) > 0; counts || st.Operator == orBy {
			shown = append(shown, describeStanding(st, giver, l.asker))
			shown[len(shown)-1].Idle = !counts
		}
	}
	return shown, nil
}

func describeStanding(st store.Standing, giver, asker voter) api.Standing {
	shown := api.Standing{
		ID: st.ID, Lead: st.Lead, Tool: st.Tool, By: giver.name, Expires: store.Time(st.ExpiresMS),
		Subject: st.Subject, MayWithdraw: asker.mayWithdraw(st), Signed: st.Passkey != "",
	}
	if st.Limit != "" {
		shown.Limit = []byte(st.Limit)
	}
	return shown
}
