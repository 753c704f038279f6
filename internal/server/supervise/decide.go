package supervise

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// decide returns a ruling once it is recorded, unless it only repeats a refusal.
func (s *Supervisor) decide(ctx context.Context, by authority.Requester, c *call) (ruling api.Ruling, err error) {
	c.labels = slices.Compact(slices.Sorted(slices.Values(c.labels)))
	c.trail.Labels, c.Trace = c.labels, by.Trace
	if err := c.validate(); err != nil {
		return ruling, err
	}
	r := s.a.Store.Read(ctx)
	if !c.verdict.Allowed() && !c.overrules(r) && s.refusals.Repeats(c.token, c.verdict.Refusal(), c.Began) {
		return c.verdict.Ruling(c.ID), nil
	}
	if err := s.prepare(r, c); err != nil {
		return ruling, err
	}
	var asked string
	if c.repeats != "" {
		asked = c.hash()
	}
	endTurn, err := s.a.Store.AccountTurn(ctx, c.topAccount())
	if err != nil {
		return ruling, err
	}
	defer endTurn()
	err = s.a.Act(ctx, by, func(tx *store.Tx) (err error) {
		ruling, err = s.rule(tx, by, c, asked)
		return err
	})
	if err != nil {
		return api.Ruling{}, err
	}
	if ruling.Refusal() == nil {
		ruling.Args = c.modified
	}
	return ruling, nil
}

// hash is what a ruling remembers of its call.
func (c *call) hash() string {
	return hashOf(c.Verifier, c.token.ID(), c.Call.Tool, c.definition, c.unchecked, string(c.Call.Args), string(c.modified))
}

// overrules reports whether the call may take back an earlier ruling.
func (c *call) overrules(r store.Reader) bool {
	if !c.withdrawn || c.repeats == "" {
		return false
	}
	_, err := r.Ruling(c.repeats)
	return !isMissing(err)
}

// rule concludes a call in the transaction, which no stop can overlap. asked is
// the hash by which a copy of the attempt is known to be the same call.
func (s *Supervisor) rule(tx *store.Tx, by authority.Requester, c *call, asked string) (api.Ruling, error) {
	verdict := c.verdict.Recheck()
	// All copies of an attempt get one ruling, since a verifier looks at the stop
	// again after it. The host's ruling is the last word, so there an earlier yes
	// must not hide a stop or a new denial.
	repeatable := c.repeats != "" && (c.Verifier != authority.HostVerifier || verdict.Allowed())
	if repeatable || (c.repeats != "" && c.withdrawn) {
		earlier, callHash, err := earlierRuling(tx.Reader, c.repeats)
		switch {
		case isMissing(err):
		case err != nil:
			return earlier, err
		case c.withdrawn:
			return s.overrule(tx, by, c, earlier)
		case callHash != asked:
			return earlier, api.Conflict.Errorf("that decision's id was used for another call")
		default:
			return earlier, nil
		}
	}
	if verdict.Allowed() {
		refusal, err := s.charge(tx, by, c)
		if err != nil {
			return api.Ruling{}, err
		}
		verdict = verdict.Unless(refusal)
	}
	ruling := verdict.Ruling(c.ID)
	ruling.Confirm = c.trail.LeftToHost
	if repeatable {
		encoded, err := storable(ruling)
		if err == nil {
			err = tx.AddRuling(c.repeats, store.Ruling{CallHash: asked, JSON: string(encoded)}, s.a.Now())
		}
		if err != nil {
			return ruling, err
		}
	}
	decision := verdict.Decision(c.Attempt, s.a.Now())
	if c.token.Supervised || len(c.trail.Rules)+len(c.trail.Observed) > 0 {
		decision.Supervision = &c.trail
	}
	return ruling, s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Decision: &decision})
}

// storable leaves out the one hint that can hold an argument's value.
func storable(ruling api.Ruling) ([]byte, error) {
	if ruling.Reason == api.ReasonArgument {
		ruling.Hint = ""
	}
	return json.Marshal(ruling)
}

func earlierRuling(r store.Reader, repeats string) (ruling api.Ruling, callHash string, err error) {
	stored, err := r.Ruling(repeats)
	if err == nil {
		err = json.Unmarshal([]byte(stored.JSON), &ruling)
	}
	return ruling, stored.CallHash, err
}

// overrule records that a call did not run after all, if it had been allowed. It
// stays charged: only the asker knows that it did not run.
func (s *Supervisor) overrule(tx *store.Tx, by authority.Requester, c *call, earlier api.Ruling) (api.Ruling, error) {
	if earlier.Refusal() != nil {
		return earlier, nil //nolint:nilerr // a refusal is a ruling, not a failure
	}
	c.ID = earlier.Decision
	ruling, decision := c.verdict.Ruling(c.ID), c.verdict.Decision(c.Attempt, s.a.Now())
	decision.Overrules = true
	encoded, err := storable(ruling)
	if err == nil {
		err = tx.ChangeRuling(c.repeats, string(encoded)) // for any copy that is still on its way
	}
	if err != nil {
		return ruling, err
	}
	return ruling, s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Decision: &decision})
}

// charge takes the call's price and uses up its approval, or refuses it. For a
// question it only finds out whether it could.
func (s *Supervisor) charge(tx *store.Tx, by authority.Requester, c *call) (*api.Refusal, error) {
	books, err := s.lock(tx, c)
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
		if refusal, err := s.release(tx, by, c); refusal != nil || err != nil {
			c.trail.Charged, c.trail.LeftToHost = nil, false
			return refusal, err
		}
	}
	if c.Question {
		c.trail.Charged = nil
		return nil, nil
	}
	return nil, books.save(tx)
}

// hashOf hashes each part apart, so that no two lists of parts hash alike.
func hashOf(parts ...string) string {
	var sums strings.Builder
	for _, part := range parts {
		sum := sha256.Sum256([]byte(part))
		sums.Write(sum[:])
	}
	sum := sha256.Sum256([]byte(sums.String()))
	return hex.EncodeToString(sum[:])
}
