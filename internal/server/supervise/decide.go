package supervise

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// decide returns a ruling once it is recorded.
func (s *Supervisor) decide(ctx context.Context, by authority.Requester, c *call) (ruling api.Ruling, err error) {
	c.Holder, c.Began = &c.token.Delegation, s.a.Now()
	c.labels = slices.Compact(slices.Sorted(slices.Values(c.labels)))
	c.trail.Labels = c.labels
	if err := c.check(); err != nil {
		return ruling, err
	}
	if err := s.prepare(s.a.Store.Read(ctx), c); err != nil {
		return ruling, err
	}
	var asked string
	if c.repeats != "" {
		asked = hashOf(c.Verifier, c.token.ID(), c.Call.Tool, c.definition, c.unchecked, string(c.Call.Args), string(c.modified))
	}
	endTurn, err := s.a.Store.AccountTurn(ctx, c.topAccount())
	if err != nil {
		return ruling, err
	}
	defer endTurn()
	err = s.a.Act(ctx, by, func(tx *store.Tx) error {
		repeatable := s.repeatable(c)
		if repeatable {
			if earlier, err := tx.Ruling(c.repeats); !isMissing(err) {
				if err == nil && earlier.CallHash != asked {
					return api.Conflict.Errorf("that decision's id was used for another call")
				}
				return errors.Join(err, json.Unmarshal([]byte(earlier.JSON), &ruling))
			}
		}
		refusal, err := s.rule(tx, by, c)
		if err != nil {
			return err
		}
		if refusal != nil {
			ruling = *refusal
		}
		ruling.Decision = c.ID
		if repeatable {
			encoded, err := json.Marshal(ruling)
			if err == nil {
				err = tx.AddRuling(c.repeats, store.Ruling{CallHash: asked, JSON: string(encoded)}, s.a.Now())
			}
			if err != nil {
				return err
			}
		}
		decision := event.NewDecision(c.Attempt, ruling.Reason, s.a.Now())
		if c.token.Supervised || len(c.trail.Rules)+len(c.trail.Observed) > 0 {
			decision.Supervision = &c.trail
		}
		return s.a.Record(tx, authority.Requester{DID: by.DID}, event.Event{Decision: &decision})
	})
	if err != nil {
		return api.Ruling{}, err
	}
	if ruling.Reason == "" {
		ruling.Args = c.modified
	}
	return ruling, nil
}

// repeatable reports whether all copies of an attempt get one ruling. A verifier
// looks at the stop again after it. The host's ruling is the last word, so there
// an earlier yes must not hide a stop or a new denial.
func (s *Supervisor) repeatable(c *call) bool {
	if c.Verifier != authority.HostVerifier {
		return true
	}
	stop, err := s.stopped(c.token)
	return c.repeats != "" && c.refusal == nil && stop == nil && err == nil
}

// rule returns a refusal, or else charges for the call.
func (s *Supervisor) rule(tx *store.Tx, by authority.Requester, c *call) (*api.Ruling, error) {
	if refusal, err := s.stopped(c.token); refusal != nil || err != nil {
		return refusal, err
	}
	if c.refusal != nil {
		return c.refusal, nil
	}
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
		why := "Rule of Two: with this call the tree has untrusted input, sensitive data and an external effect"
		if c.approvals > 0 {
			why += "; " + c.why
		}
		c.approvals, c.why = max(c.approvals, 1), why
	}
	if c.approvals > 0 {
		if refusal, err := s.release(tx, by, c); refusal != nil || err != nil {
			c.trail.Charged = nil
			return refusal, err
		}
	}
	return nil, books.save(tx)
}

// stopped must be called within Act.
func (s *Supervisor) stopped(t *token.Token) (*api.Ruling, error) {
	err := s.a.Stopped(t.Marks)
	if e, ok := errors.AsType[*api.Error](err); ok {
		return refuse(e.Reason, e.Message, e.Hint), nil
	}
	if err == nil && !s.a.Now().Before(t.Expires) {
		return refuse(api.ReasonExpired, token.ErrExpired.Error(), "refresh the token"), nil
	}
	return nil, err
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
