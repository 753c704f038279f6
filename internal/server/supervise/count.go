package supervise

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// counter works out how requests stand from their votes. A release, a list and a waiting
// agent all ask it, so they agree. It remembers what it reads, and serves one look.
type counter struct {
	s        *Supervisor
	r        store.Reader
	voters   map[string]voter
	standing map[[5]string][]store.Standing
	passkeys map[string]bool // whether each is in use
}

func (s *Supervisor) newCounter(r store.Reader) *counter {
	return &counter{s, r, map[string]voter{}, map[[5]string][]store.Standing{}, map[string]bool{}}
}

// vote is one person's yes: to a request, or in advance.
type vote struct {
	did     string
	passkey string // that signed it, if one did
	// standing is nil for an answer to the request itself.
	standing *store.Standing
}

// tally is how a request stands now.
type tally struct {
	State api.ApprovalState
	// Demands name those who count toward each, and By has all of them, once each.
	Demands []api.Quorum
	By      []event.Approver
}

// count returns the tally of a stored request. One that has ended has only its state.
func (c *counter) count(a store.Approval, d store.Delegation) (tally, error) {
	if state := c.s.stateOf(a, d); !state.IsOpen() {
		return tally{State: state, Demands: a.Demands}, nil
	}
	a.Subject = d.Subject
	return c.tally(a, nil, func(did string) bool { return authority.InChain(d, did) })
}

// tally counts, toward each demand, the different people whom it includes now. Nobody
// in the chain counts. args may be nil if the request is stored.
func (c *counter) tally(a store.Approval, args []byte, inChain func(did string) bool) (tally, error) {
	votes, err := c.votes(a, args)
	if err != nil {
		return tally{}, err
	}
	t := tally{State: api.Approved, Demands: slices.Clone(a.Demands)}
	for _, vote := range votes {
		v, err := c.voter(vote.did)
		if err != nil {
			return tally{}, err
		}
		counts, err := c.counts(vote.passkey)
		if err != nil {
			return tally{}, err
		}
		if counts && !inChain(vote.did) {
			t.add(vote, v, a.Subject)
		}
	}
	if len(t.Demands) == 0 || slices.ContainsFunc(t.Demands, isUnmet) {
		t.State = api.Pending
	}
	return t, nil
}

func isUnmet(demand api.Quorum) bool { return len(demand.Approved) < demand.Approvals }

// add goes by names: those who can count are current parties, and no two of them share one.
func (t *tally) add(vote vote, v voter, subject string) {
	by := event.Approver{Name: v.name, Passkey: vote.passkey}
	for i, demand := range t.Demands {
		as := v.among(demand.Approvers, subject)
		if st := vote.standing; st != nil {
			by.Standing, as = st.ID, slices.DeleteFunc(as, func(approver string) bool { return !slices.Contains(st.As, approver) })
		}
		if len(as) == 0 || slices.Contains(demand.Approved, v.name) {
			continue
		}
		t.Demands[i].Approved = append(t.Demands[i].Approved, v.name)
		if !slices.ContainsFunc(t.By, func(other event.Approver) bool { return other.Name == v.name }) {
			t.By = append(t.By, by)
		}
	}
}

// throughStanding names those who count only through a standing approval.
func (t tally) throughStanding() (names []string) {
	for _, by := range t.By {
		if by.Standing != "" {
			names = append(names, by.Name)
		}
	}
	return names
}

// signed names those whose approval a passkey signed.
func (t tally) signed() (names []string) {
	for _, by := range t.By {
		if by.Passkey != "" {
			names = append(names, by.Name)
		}
	}
	return names
}

// votes returns a request's answers, and then the standing approvals that cover its call.
func (c *counter) votes(a store.Approval, args []byte) (votes []vote, err error) {
	for did := range strings.FieldsSeq(a.ApprovedBy) {
		votes = append(votes, vote{did: did, passkey: a.Passkeys[did]})
	}
	if a.AfterDenial {
		return votes, nil
	}
	key := [5]string{a.Lead, a.Tool, a.Definition, a.Scope, a.Subject}
	standing, known := c.standing[key]
	if !known {
		if standing, err = c.r.StandingFor(a, c.s.a.Now().UnixMilli()); err != nil {
			return nil, err
		}
		c.standing[key] = standing
	}
	for _, st := range standing {
		if st.Limit != "" && args == nil {
			if args, err = c.s.argsOf(c.r, a.ID); err != nil || args == nil { // it has just ended
				return votes, err
			}
		}
		var outside *grant.Error
		if outside, err = outsideLimit(st.Limit, a, args); err != nil {
			return nil, err
		} else if outside == nil {
			votes = append(votes, vote{st.Operator, st.Passkey, &st})
		}
	}
	return votes, nil
}

func (c *counter) voter(did string) (voter, error) {
	if v, known := c.voters[did]; known {
		return v, nil
	}
	p, err := c.r.Party(did)
	if err != nil {
		return voter{}, err
	}
	v, err := c.s.voterOf(c.r, p)
	if err == nil {
		c.voters[did] = v
	}
	return v, err
}

// settle gives a request the state of its tally. Once approved, it has longer to be used.
func (s *Supervisor) settle(a *store.Approval, t tally, endsMS int64) {
	if a.State == api.Pending && t.State == api.Approved {
		a.ExpiresMS = min(s.a.Now().Add(approvedFor).UnixMilli(), endsMS)
	}
	a.State = t.State
}
