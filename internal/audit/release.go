package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// takeRelease holds a call that ran to the approvals that it names, and uses its request up.
func (c *chains) takeRelease(d *event.Decision, gaps bool, report *Report) (finding, err error) {
	trail := d.Supervision
	if d.Verdict != event.Allowed || trail == nil || (trail.Approval == "" && len(trail.ApprovedBy) == 0) {
		return nil, nil
	}
	if finding, err := c.use(trail.Approval, d, gaps); finding != nil || err != nil {
		return finding, err
	}
	signed := len(trail.ApprovedBy) > 0
	for _, by := range trail.ApprovedBy {
		id := trail.Approval
		if by.Standing != "" && by.Standing != id {
			if finding, err := c.use(by.Standing, d, gaps); finding != nil || err != nil {
				return finding, err
			}
			id = by.Standing
		}
		checked, finding, err := c.checkYes(id, by, gaps)
		if finding != nil || err != nil {
			return finding, err
		}
		signed = signed && checked && (api.StandingID.Matches(id) || trail.ApprovedHash != "")
	}
	// An older replica notes neither. A planned call that needed nobody has only the hash.
	if len(trail.ApprovedBy) > 0 || trail.ApprovedHash == "" {
		report.Released++
	}
	if signed {
		report.ReleasedSigned++
	}
	return nil, nil
}

// use holds a call to a request, which it ends, or to a standing approval.
func (c *chains) use(id string, d *event.Decision, gaps bool) (finding, err error) {
	a, err := c.approvalOf(id)
	switch {
	case err != nil || (a == nil && gaps):
		return nil, err
	case a == nil:
		return fmt.Errorf("the call ran on the approval %.40q, which the log lacks", id), nil
	case a.Ended != "":
		return fmt.Errorf("the call ran on the approval %.40q, which was %s", id, a.Ended), nil
	}
	other := fmt.Errorf("the call that ran is not one that the approval %.40q is for", id)
	if api.StandingID.Matches(id) {
		lead, enrolled, err := c.shelf.get(d.Lead)
		if !a.names(d) || (a.Subject != "" && a.Subject != d.Subject) || d.Time.After(a.Expires.Add(maxAge)) || (enrolled && lead.Lead.Name != a.Lead) {
			return other, err
		}
		return nil, err
	}
	held, _, err := c.shelf.get(d.Delegation)
	if hash := d.Supervision.ApprovedHash; err != nil || !a.names(d) || !c.mayUse(a, held.Chain) || (hash != "" && hash != a.Call.ArgsHash) {
		return other, err
	}
	a.Ended = string(api.Used)
	return nil, c.keepApproval(a)
}

// checkYes holds someone whom a decision names to their answer, and says whether a passkey signed that.
func (c *chains) checkYes(id string, by event.Approver, gaps bool) (signed bool, finding, err error) {
	yes, found, err := c.shelf.get(yesKey(id, by.Name))
	switch {
	case err != nil || (gaps && yes.Vote == nil):
		return false, nil, err
	case !found:
		return false, fmt.Errorf("the call ran on an approval by %.80q, which the log lacks", by.Name), nil
	case by.Passkey == "":
		return false, nil, nil
	case yes.Vote == nil || yes.Vote.Passkey != by.Passkey:
		return false, fmt.Errorf("the call ran on an approval by %.80q that the passkey %.40q did not sign", by.Name, by.Passkey), nil
	}
	key, _, err := c.shelf.get(passkeyKey(by.Passkey))
	if key.Passkey == nil || key.Passkey.Step != event.PasskeyAdded {
		return false, fmt.Errorf("the call ran on an approval by the passkey %s, which had been removed", by.Passkey), err
	}
	return true, nil, err
}

// names reports whether a decision is about the approval's tool, or without one its scopes.
func (a *approval) names(d *event.Decision) bool {
	if d.Tool != "" {
		return d.Tool == a.Call.Tool || d.Tool == event.Clip(a.Call.Tool)
	}
	stated := strings.Fields(a.Call.Scope)
	return a.Call.Tool == d.Verifier+"/" &&
		(len(stated) == 0 || !slices.ContainsFunc(d.Scope, func(scope string) bool { return !slices.Contains(stated, scope) && !event.Clipped(scope) }))
}

// mayUse reports whether a chain ends in the delegation that asked, or in verifiers' onward hops below it. Any
// agent below uses up a planned call that needs no approval. A chain that a restore has lost is empty.
func (c *chains) mayUse(a *approval, chain token.Chain) bool {
	for _, link := range slices.Backward(chain) {
		if link.ID == a.Call.Delegation {
			return true
		} else if a.Alone && !c.verifiers[link.Agent] {
			return false
		}
	}
	return len(chain) == 0
}
