package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// A passkey's statement is the fixed point. The request before it, the steps that claim it and
// the call that ran on it are all held to it. Where retention took a statement, its steps count as unchecked.

// anyDefinition is on a planned call of a tool that had not been seen.
const anyDefinition = "?"

// approval is a request or a standing approval, as the entries so far have it.
type approval struct {
	Call event.StatedAnswer `json:"call"`
	// These limit a standing approval. Lead is a name.
	Lead    string    `json:"lead,omitzero"`
	Subject string    `json:"subject,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Alone marks a request that is known to be no plan's.
	Alone bool `json:"alone,omitzero"`
	// Ended is the step that ended it, or "used".
	Ended string `json:"ended,omitzero"`
}

// vote is a part of a statement, which one step may claim.
type vote struct {
	Approver string              `json:"approver"`
	Passkey  string              `json:"passkey"`
	Time     time.Time           `json:"time"`
	Answer   event.StatedAnswer  `json:"answer"`
	Always   *event.StatedAlways `json:"always,omitzero"`
}

func callOf(step *event.Approval) event.StatedAnswer {
	return event.StatedAnswer{ID: step.ID, Delegation: step.Delegation, Tool: step.Tool, Definition: step.Definition, ArgsHash: step.ArgsHash}
}

func sameCall(a, b event.StatedAnswer) bool {
	return a.Delegation == b.Delegation && a.Tool == b.Tool && a.ArgsHash == b.ArgsHash && a.Definition == b.Definition
}

// isFor is sameCall for a request, which may have got its definition since.
func (a approval) isFor(call event.StatedAnswer) bool {
	if a.Call.Definition == anyDefinition {
		a.Call.Definition = call.Definition
	}
	return sameCall(a.Call, call)
}

// approvalOf returns nil for one that is not in the log.
func (c *chains) approvalOf(id string) (*approval, error) {
	held, _, err := c.shelf.get(approvalKey(id))
	return held.Approval, err
}

func (c *chains) keepApproval(a *approval) error {
	return c.shelf.put(fact{Key: approvalKey(a.Call.ID), Approval: a})
}

// takeStatement holds each answer to its request, and shelves it for its step.
func (c *chains) takeStatement(signed *event.Signature, s *event.Statement, gaps bool) (finding, err error) {
	if finding, err := c.checkSigner(signed, s); finding != nil || err != nil {
		return finding, err
	}
	if _, repeated, err := c.shelf.get(voteKey(signed.Challenge, "")); err != nil {
		return nil, err
	} else if repeated {
		return errors.New("the statement is in an earlier entry too"), nil
	}
	err = c.shelf.put(fact{Key: voteKey(signed.Challenge, "")})
	for _, answer := range s.Answers {
		asked, errAsked := c.approvalOf(answer.ID)
		if err = cmp.Or(err, errAsked); err != nil {
			return nil, err
		}
		switch {
		case asked == nil && !gaps:
			return fmt.Errorf("the passkey signed for the request %.40q, which the log lacks", answer.ID), nil
		case asked == nil:
			asked = &approval{Call: answer}
		case !asked.isFor(answer):
			return fmt.Errorf("the passkey signed for another call than the request %.40q has", answer.ID), nil
		}
		if asked.Call.Scope = answer.Scope; !answer.Approve {
			asked.Ended = string(api.Denied)
		}
		v := vote{Approver: s.Approver, Passkey: signed.Passkey, Time: s.Time, Answer: answer}
		err = errors.Join(c.keepApproval(asked), c.shelf.put(fact{Key: voteKey(signed.Challenge, answer.ID), Vote: &v}))
		if v.Always = s.Always; v.Always != nil {
			err = errors.Join(err, c.shelf.put(fact{Key: voteKey(signed.Challenge, "always"), Vote: &v}))
		}
	}
	return nil, err
}

// claim returns the part of a statement that a step says it is, which no other step can then claim.
func (c *chains) claim(step *event.Approval) (*vote, error) {
	key := voteKey(step.Signed.Challenge, step.ID)
	if step.Step == event.StepStanding {
		key = voteKey(step.Signed.Challenge, "always")
	}
	held, _, err := c.shelf.get(key)
	c.shelf.drop(key)
	return held.Vote, err
}

// covers reports whether a step says what was signed, and nothing else.
func (v *vote) covers(e *event.Event) bool {
	step, answer := e.Approval, v.Answer
	if step.Operator != v.Approver || step.Signed.Passkey != v.Passkey || (e.Person != "" && e.Person != v.Approver) ||
		e.Time.Sub(v.Time).Abs() > maxAge { // or a standing approval could begin at any later time
		return false
	}
	if step.Step != event.StepStanding {
		return step.ID == answer.ID && sameCall(callOf(step), answer) && step.Note == answer.Note && answer.Approve == (step.Step == string(api.Approved))
	}
	always := v.Always
	// Under a request's id it would release a call whatever its lead, subject and time.
	return always != nil && api.StandingID.Matches(step.ID) && sameCall(callOf(step), event.StatedAnswer{Tool: answer.Tool, Definition: answer.Definition}) &&
		step.Lead == always.Lead && step.Subject == always.Subject &&
		sameJSON(step.Limit, always.Limit) && (step.Expires.Sub(e.Time)-time.Duration(always.Seconds)*time.Second).Abs() < time.Minute
}

// sameJSON compares as the log spells it.
func sameJSON(recorded []byte, stated string) bool {
	return string(ASCII(recorded)) == string(ASCII([]byte(stated)))
}

// takeApproval follows a request or a standing approval. For an answer it says how that was signed.
func (c *chains) takeApproval(e *event.Event, s *event.Statement, gaps bool) (how string, finding, err error) {
	step := e.Approval
	if s != nil {
		if finding, err := c.takeStatement(step.Signed, s, gaps); finding != nil || err != nil {
			return "", finding, err
		}
	}
	var v *vote
	switch {
	case !isAnswer(step):
	case step.Signed == nil:
		how, err = c.signedByKey(e)
	default:
		if v, err = c.claim(step); err != nil {
			return "", nil, err
		}
		if how = byPasskey; v == nil && gaps && s == nil {
			how = unchecked
		} else if v == nil || !v.covers(e) {
			return "", errNotSigned, nil
		}
	}
	if err == nil && how != "" && step.Step != string(api.Denied) {
		err = c.shelf.put(fact{Key: yesKey(step.ID, step.Operator), Vote: v})
	}
	if err == nil {
		finding, err = c.follow(step, v)
	}
	return how, finding, err
}

// follow notes what a request or a standing approval is for, and its end. v is the step's signed vote, if any.
func (c *chains) follow(step *event.Approval, v *vote) (finding, err error) {
	known, err := c.approvalOf(step.ID)
	switch opens := step.Step == event.StepRequested || step.Step == event.StepStanding; {
	case err != nil:
		return nil, err
	case opens && known == nil:
		known = &approval{Call: callOf(step), Alone: step.Plan == ""}
		if step.Step == event.StepStanding {
			known.Lead, known.Subject, known.Expires = step.Lead, step.Subject, step.Expires
		}
		if v != nil {
			known.Call.Scope = v.Answer.Scope
		}
	case opens && (step.Step == event.StepStanding || !known.isFor(callOf(step))): // people may be asked anew
		return errors.New("the id is that of another request or standing approval"), nil
	case known != nil && known.Ended == "" && slices.Contains(endings, step.Step):
		known.Ended = step.Step
	default:
		return nil, nil
	}
	return nil, c.keepApproval(known)
}

var errNotSigned = errors.New("the answer is not one that its passkey signed")

var endings = []string{string(api.Denied), string(api.Expired), string(api.Cancelled), event.StepWithdrawn}
