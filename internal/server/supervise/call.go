package supervise

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/policy"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// call is one attempt on its way to a ruling.
type call struct {
	event.Attempt
	token      *token.Token
	labels     []string
	definition string
	unchecked  string
	ambiguous  []string
	fixed      bool // the tool cannot be given other arguments
	// repeats is what the copies of one attempt share. Without it, each counts.
	repeats string
	// asked is the hash by which a copy of the attempt is known to be the same call.
	asked string

	// withdrawn says that the asker will not run the call.
	withdrawn bool
	// canConfirm says that the asker can put a question to its user.
	canConfirm bool

	verdict check.Verdict
	// What a call that the grant allows needs besides:
	lead     store.Party
	budgets  []budget
	modified []byte // the arguments, if policy changed them
	amounts  map[string]string
	demands  []api.Quorum
	why      []string // for each that was made
	// requested says that the tree has asked people about this tool, who may have denied the call.
	requested bool

	trail event.Supervision
}

// judge puts a call to the check. The stops that it sees may be a moment behind,
// so a yes counts only once it is rechecked within Act.
func (s *Supervisor) judge(verifier, audience string, t *token.Token, asked check.Call) *call {
	began := s.a.Now()
	verdict := check.Judge(check.Verifier{Name: verifier, Audience: audience, Stops: s.a.Stopped, Now: s.a.Now}, t, asked)
	return &call{token: t, verdict: verdict, Attempt: event.Attempt{Verifier: verifier, Holder: &t.Delegation, Call: verdict.Call(), Began: began}}
}

func (c *call) validate() error {
	for _, label := range c.labels {
		if !slices.Contains(api.Labels, label) {
			return api.InvalidRequest.Errorf("unknown label %.40q", label).WithHint("the labels are: %s", strings.Join(api.Labels, " "))
		}
	}
	if c.definition == store.UnknownDefinition {
		return api.InvalidRequest.Errorf("the definition must be a hash")
	}
	return errors.Join(
		authority.CheckText(api.InvalidRequest, "the tool's id", c.Call.Tool, maxNameBytes),
		authority.CheckText(api.InvalidRequest, "the definition", c.definition, maxNameBytes),
	)
}

// prepare does all that needs no lock: the policy and the price.
func (s *Supervisor) prepare(r store.Reader, c *call) (err error) {
	if !c.verdict.Allowed() {
		return nil
	}
	if c.lead, err = r.Party(c.token.Lead()); err != nil {
		return err
	}
	seen := s.policyCall(c)
	seen.LookUpGroups = func() (groups []string, known bool) {
		groups, known, err = s.a.GroupsOf(r, &c.token.Delegation)
		return groups, known
	}
	outcome := s.Policy.Current().Apply(seen)
	if err != nil {
		return err
	}
	c.trail.Rules, c.trail.Observed = outcome.Matched, outcome.Observed
	if c.verdict = c.verdict.Unless(c.refusalBy(outcome)); !c.verdict.Allowed() {
		return nil
	}
	if c.modified = outcome.Args; c.modified != nil {
		c.verdict, c.trail.ModifiedHash = c.verdict.WithArgs(c.modified), event.HashArgs(c.ID, c.modified)
	}
	c.amounts, _, err = c.token.Grant.Charge(c.verdict.Call())
	if c.verdict = c.verdict.Unless(api.GrantRefusal(err)); !c.verdict.Allowed() {
		return nil
	}
	if demand := c.verdict.Demand(); demand > 0 {
		c.demand(demand.Approvals(), c.verdict.Approvers(), "the grant requires it")
	}
	for _, ask := range outcome.Asks {
		c.demand(ask.Approvals, ask.Approvers, ask.Message)
	}
	if c.requested, err = r.HasHeeded(c.token.Chain[0].ID, c.toolID(), s.a.Now().UnixMilli()); err != nil {
		return err
	}
	if len(c.token.Grant.Budget()) > 0 { // budgets are inherited, so without one there is none above
		c.budgets, err = budgetsOf(r, c.lead, c.token.Chain.Path())
	}
	return err
}

// refusalBy returns nil if policy lets the call go on.
func (c *call) refusalBy(outcome policy.Outcome) *api.Refusal {
	switch outcome.Verdict {
	case policy.Allow, policy.Modify, policy.Ask:
		if c.fixed && outcome.Args != nil {
			return api.Refuse(api.ReasonPolicy, "policy would modify the call, which this endpoint cannot do", "ask an operator which arguments the policy wants")
		}
		return nil
	case policy.Defer:
		return api.Refuse(api.ReasonDeferred, outcome.Message, "nothing was done; the call may be allowed later")
	}
	return api.Refuse(api.ReasonPolicy, outcome.Message, "do not repeat the call; only an operator can change the policy")
}

func (s *Supervisor) policyCall(c *call) policy.Call {
	chain := make([]string, len(c.token.Chain))
	for i, link := range c.token.Chain {
		chain[i] = link.Agent
	}
	return policy.Call{
		Agent: c.token.Holder.String(), Name: c.token.Name, Lead: c.lead.Name, Subject: c.token.Subject, Intent: c.token.Intent,
		Chain: chain, Tool: c.toolID(), Tier: cmp.Or(c.Call.Tier, grant.Critical).String(), Scope: c.Call.Scope,
		Labels: c.labels, Now: s.a.Now(), Args: c.Call.Args, Ambiguous: c.ambiguous, Bearer: c.token.Bearer(),
		Attributes: []byte(c.lead.Attributes),
	}
}

// toolID is "VERIFIER/" for a call that needs only scopes.
func (c *call) toolID() string { return cmp.Or(c.Call.Tool, c.Verifier+"/") }
