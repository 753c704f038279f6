package supervise

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// sitting is one transaction, in which calls are ruled on in turn. Each sees what those before
// it have spent. Approvals aside, it takes the same few statements for any number of calls.
type sitting struct {
	s  *Supervisor
	tx *store.Tx
	// locked has the accounts as they were found, and accounts as they stand.
	locked, accounts map[string]store.Account
	earlier          map[string]ruled

	// What Save stores besides:
	rulings, overruled []store.Ruling
	decisions          []event.Event
}

func (s *Supervisor) newSitting(tx *store.Tx, waiting []*waiter) (authority.Sitting[*waiter], error) {
	locked, err := lockAccounts(tx, waiting)
	if err != nil {
		return nil, err
	}
	var repeats []string
	for _, w := range waiting {
		if w.repeats != "" {
			repeats = append(repeats, w.repeats)
		}
	}
	// Only now, so that it finds the ruling of a copy for which another replica held the locks.
	earlier, err := earlierRulings(tx.Reader, repeats...)
	return &sitting{s: s, tx: tx, locked: locked, accounts: maps.Clone(locked), earlier: earlier}, err
}

var errOtherCall = api.Conflict.Errorf("that decision's id was used for another call")

func (t *sitting) Serve(w *waiter) (refusal, err error) {
	if w.ruling, err = t.rule(w.by, w.clone()); errors.Is(err, errOtherCall) {
		return err, nil
	}
	return nil, err
}

// rule concludes a call.
func (t *sitting) rule(by authority.Requester, c *call) (api.Ruling, error) {
	verdict := c.verdict.Recheck()
	// All copies of an attempt get one ruling, since a verifier looks at the stop
	// again after it. The host's ruling is the last word, so there an earlier yes
	// must not hide a stop or a new denial.
	repeatable := c.repeats != "" && (c.Verifier != authority.HostVerifier || verdict.Allowed())
	switch earlier, found := t.earlier[c.repeats]; {
	case found && c.withdrawn:
		return t.overrule(by, c, earlier.Ruling)
	case found && repeatable && earlier.callHash != c.asked:
		return api.Ruling{}, errOtherCall
	case found && repeatable:
		return earlier.Ruling, nil
	}
	if verdict.Allowed() {
		refusal, err := t.charge(by, c)
		if err != nil {
			return api.Ruling{}, err
		}
		verdict = verdict.Unless(refusal)
	}
	ruling := verdict.Ruling(c.ID)
	ruling.Confirm = c.trail.LeftToHost
	if repeatable {
		encoded, err := storable(ruling)
		if err != nil {
			return ruling, err
		}
		t.earlier[c.repeats] = ruled{ruling, c.asked}
		t.rulings = append(t.rulings, store.Ruling{ID: c.repeats, CallHash: c.asked, JSON: string(encoded)})
	}
	decision := verdict.Decision(c.Attempt, t.s.a.Now())
	if c.token.Supervised || len(c.trail.Rules)+len(c.trail.Observed) > 0 {
		decision.Supervision = &c.trail
	}
	t.record(by, decision)
	return ruling, nil
}

// overrule records that a call did not run after all, if it had been allowed. It
// stays charged: only the asker knows that it did not run.
func (t *sitting) overrule(by authority.Requester, c *call, earlier api.Ruling) (api.Ruling, error) {
	if earlier.Refusal() != nil {
		return earlier, nil //nolint:nilerr // a refusal is a ruling, not a failure
	}
	c.ID = earlier.Decision
	ruling, decision := c.verdict.Ruling(c.ID), c.verdict.Decision(c.Attempt, t.s.a.Now())
	decision.Overrules = true
	t.record(by, decision)
	encoded, err := storable(ruling)
	// For any copy that is still on its way:
	t.earlier[c.repeats] = ruled{ruling, t.earlier[c.repeats].callHash}
	t.overruled = append(t.overruled, store.Ruling{ID: c.repeats, JSON: string(encoded)})
	return ruling, err
}

// charge takes the call's price and uses up its approval, or refuses it. For a
// question it only finds out whether it could.
func (t *sitting) charge(by authority.Requester, c *call) (*api.Refusal, error) {
	books, err := openBooks(c, t.accounts, t.s.a.Now())
	if err != nil {
		return nil, err
	}
	// Nobody is asked to approve what the budget would refuse.
	if refusal, err := books.charge(c); refusal != nil || err != nil {
		return refusal, err
	}
	if c.labelled() && books.touch(c.token.Chain[0].ID, c.labels) {
		// Approvers hear of this even if the call needs them anyway.
		c.demand(1, nil, "Rule of Two: with this call the tree has untrusted input, sensitive data and an external effect")
	}
	// The host's user answers for the grant's confirm alone: policy and the Rule of Two demand more.
	if c.canConfirm && c.verdict.Demand() == grant.Confirm && len(c.why) == 1 {
		c.trail.LeftToHost, c.demands = true, nil
	}
	if len(c.demands) > 0 || c.requested {
		if refusal, err := t.s.release(t.tx, by, c); refusal != nil || err != nil {
			c.trail.Charged, c.trail.LeftToHost = nil, false
			return refusal, err
		}
	}
	if c.Question {
		c.trail.Charged = nil
		return nil, nil
	}
	return nil, books.save(t.accounts)
}

func (t *sitting) record(by authority.Requester, decision event.Decision) {
	t.decisions = append(t.decisions, t.s.a.NewEvent(authority.Requester{DID: by.DID}, event.Event{Decision: &decision}))
}

func (t *sitting) Save() error {
	var changed []store.Account
	for id, account := range t.accounts {
		if account != t.locked[id] {
			changed = append(changed, account)
		}
	}
	if err := t.tx.PutAccounts(changed); err != nil {
		return err
	}
	// In one order, or two replicas with copies of the same attempts could deadlock.
	byID := func(a, b store.Ruling) int { return strings.Compare(a.ID, b.ID) }
	if err := t.tx.AddRulings(slices.SortedFunc(slices.Values(t.rulings), byID), t.s.a.Now()); err != nil {
		return err
	}
	for _, changed := range slices.SortedFunc(slices.Values(t.overruled), byID) {
		if err := t.tx.ChangeRuling(changed.ID, changed.JSON); err != nil {
			return err
		}
	}
	return t.tx.Record(t.decisions...)
}
