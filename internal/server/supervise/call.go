package supervise

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/policy"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

// call is one attempt on its way to a ruling.
type call struct {
	event.Attempt
	token      *token.Token
	labels     []string
	definition string
	unchecked  string
	fixed      bool // the tool cannot be given other arguments
	// repeats is what the copies of one attempt share. Without it, each counts.
	repeats string

	// What can be worked out before the transaction:
	lead      store.Party
	budgets   []budget
	refusal   *api.Ruling
	modified  []byte // the arguments, if policy changed them
	amounts   map[string]string
	approvals int
	why       string // the approvals are needed

	trail event.Supervision
}

func refuse(reason, message, hint string) *api.Ruling {
	return &api.Ruling{Reason: reason, Message: message, Hint: hint}
}

// Supervise rules on a call that a verifier has checked as far as it can.
func (s *Supervisor) Supervise(ctx context.Context, by authority.Requester, request api.Supervision) (api.Ruling, error) {
	verifier, err := s.a.Verifier(ctx, by)
	if err != nil {
		return api.Ruling{}, err
	}
	t, err := s.a.Tokens.Open(ctx, request.Token, s.a.Now())
	switch {
	case api.Unavailable.Is(err):
		return api.Ruling{}, err
	case t == nil || !t.IsFor(verifier.Audience):
		return api.Ruling{}, api.InvalidRequest.Errorf("the token is not one of this authority's for the verifier")
	case !api.DecisionID.Matches(request.Decision):
		return api.Ruling{}, api.InvalidRequest.Errorf("decision is not a decision's id")
	}
	// The verifier is trusted for what the call is, but an entry in the agent's
	// name needs the agent's signature.
	if err := checkSigner(request.Proof, t); err != nil {
		return api.Ruling{}, err
	}
	c := &call{token: t, labels: request.Labels, definition: request.Definition, Attempt: event.Attempt{
		ID: request.Decision, Verifier: verifier.Name, Proof: request.Proof,
		Call: grant.Call{Scope: request.Scope, Tier: request.Tier, Args: request.Args},
	}}
	c.repeats, c.unchecked, c.fixed = c.ID, request.Unchecked, !request.Modifiable
	if request.OmitProof {
		c.Proof = ""
	}
	if request.Tool != "" {
		c.Call.Tool = verifier.Name + "/" + request.Tool
	}
	// The attempt's id makes a repeat harmless, so the proof is not used up.
	by.Spent = nil
	return s.decide(ctx, by, c)
}

// checkSigner refuses a proof that the token's holder did not sign for that token.
func checkSigner(proof string, t *token.Token) error {
	var claims struct {
		TokenHash string `json:"ath"`
	}
	signed, err := jws.Parse(proof, token.MaxBytes)
	if err != nil || signed.Verify(t.Holder.PublicKey(), &claims) != nil || claims.TokenHash != t.Hash {
		return api.InvalidRequest.Errorf("the proof is not the holder's for this token")
	}
	return nil
}

// Evaluate is the host verifier: it rules on a call by the token's holder.
func (s *Supervisor) Evaluate(ctx context.Context, by authority.Requester, t *token.Token, e api.Evaluation) (api.Verdict, error) {
	tool := strings.TrimPrefix(e.Resource.ID, authority.HostVerifier+"/")
	switch {
	case e.Subject.Type == "" || e.Resource.Type == "" || e.Action.Name == "" || tool == "":
		return api.Verdict{}, api.InvalidRequest.Errorf("subject and resource each need a type and an id, and action a name")
	case e.Subject.ID != by.DID.String():
		return api.Verdict{}, api.InvalidRequest.Errorf("subject.id must be the token's holder, %s", by.DID)
	}
	asked := e.Action.Properties
	c := &call{token: t, labels: e.Resource.Properties.Labels, definition: e.Resource.Properties.Definition, Attempt: event.Attempt{
		ID: api.DecisionID.New(s.a.Now()), Verifier: authority.HostVerifier, Proof: by.Proof,
		Call: grant.Call{Scope: asked.Scope, Tool: authority.HostVerifier + "/" + tool, Tier: asked.Tier, Args: asked.Args},
	}}
	// Only the holder can repeat a question, each time with a new proof. That gains
	// it nothing: it is the one that obeys the answer, and could run the tool unasked.
	if e.Context.IdempotencyKey != "" {
		whole, err := json.Marshal(e)
		if err != nil {
			return api.Verdict{}, err
		}
		c.repeats = hashOf(t.ID(), string(whole))
	}
	if !t.IsFor(s.a.Issuer) {
		c.refusal = refuse("tool", "the delegation has no tools of the host", `it needs the audience "host"`)
	}
	ruling, err := s.decide(ctx, by, c)
	return api.Verdict{Allowed: err == nil && ruling.Reason == "", Context: ruling}, err
}

func (c *call) check() error {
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

// prepare does all that needs no lock: the grant, the policy and the price.
func (s *Supervisor) prepare(r store.Reader, c *call) (err error) {
	if c.refusal = cmp.Or(c.refusal, denial(c.token.Grant.Allows(c.Call))); c.refusal != nil {
		return nil
	}
	if c.lead, err = r.Party(c.token.Lead()); err != nil {
		return err
	}
	outcome := s.Policy.Current().Apply(s.policyCall(c))
	c.trail.Rules, c.trail.Observed = outcome.Matched, outcome.Observed
	switch outcome.Verdict {
	case policy.Deny:
		c.refusal = refuse(api.ReasonPolicy, outcome.Message, "do not repeat the call; only an operator can change the policy")
	case policy.Defer:
		c.refusal = refuse(api.ReasonDeferred, outcome.Message, "nothing was done; the call may be allowed later")
	case policy.Allow, policy.Modify, policy.Ask:
		if c.fixed && outcome.Args != nil {
			c.refusal = refuse(api.ReasonPolicy, "policy would modify the call, which this endpoint cannot do", "ask an operator which arguments the policy wants")
		}
	}
	if c.refusal != nil {
		return nil
	}
	if c.modified = outcome.Args; c.modified != nil {
		c.trail.ModifiedHash = event.HashArgs(c.ID, c.modified)
		if c.refusal = denial(c.token.Grant.Allows(c.final())); c.refusal != nil {
			c.refusal.Message = "after policy modified the call: " + c.refusal.Message
			return nil
		}
	}
	if c.amounts, c.approvals, err = c.token.Grant.Charge(c.final()); err != nil {
		c.refusal = denial(err)
		return nil
	}
	if c.why = "the grant requires it"; outcome.Approvals > 0 {
		c.approvals, c.why = max(c.approvals, outcome.Approvals), outcome.Message
	}
	if len(c.token.Grant.Budget()) > 0 { // budgets are inherited, so without one there is none above
		c.budgets, err = s.budgetsOf(r, c.lead, c.token.Chain.Path())
	}
	return err
}

// denial turns a grant's error into a ruling.
func denial(err error) *api.Ruling {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*grant.Error](err); ok {
		return refuse(e.Field, e.Message, e.Hint)
	}
	return refuse("unavailable", "the grant could not be applied", "")
}

func (s *Supervisor) policyCall(c *call) policy.Call {
	chain := make([]string, len(c.token.Chain))
	for i, link := range c.token.Chain {
		chain[i] = link.Agent
	}
	return policy.Call{
		Agent: c.token.Holder.String(), Name: c.token.Name, Lead: c.lead.Name, Subject: c.token.Subject, Intent: c.token.Intent,
		Chain: chain, Tool: c.toolID(), Tier: cmp.Or(c.Call.Tier, grant.Critical).String(), Scope: c.Call.Scope,
		Labels: c.labels, Now: s.a.Now(), Args: c.Call.Args,
	}
}

// toolID is "VERIFIER/" for a call that needs only scopes.
func (c *call) toolID() string { return cmp.Or(c.Call.Tool, c.Verifier+"/") }

// final is the call as the tool would get it.
func (c *call) final() grant.Call {
	final := c.Call
	if c.modified != nil {
		final.Args = c.modified
	}
	return final
}

// shown returns the call's input in the form that people approve. What is not an
// argument is shown as one more.
func (c *call) shown() (args []byte, refusal *api.Ruling) {
	if args = bytes.TrimSpace(c.final().Args); len(args) == 0 {
		args = []byte("{}")
	}
	var err error
	if c.unchecked != "" {
		args, err = json.Marshal(struct {
			Unchecked string         `json:"(unchecked)"`
			Args      jsontext.Value `json:",embed"` //nolint:staticcheck // it does not know this option of json v2
		}{c.unchecked, args})
	}
	if err == nil && len(args) <= maxApprovalArgs {
		args, err = strictjson.Canonical(args) // which can be longer: 1e20 is written out
	}
	switch {
	case err != nil:
		return nil, refuse("argument", fmt.Sprintf("the call needs approval, and its arguments cannot be shown exactly: %v", err), "")
	case len(args) > maxApprovalArgs:
		return nil, refuse("argument", fmt.Sprintf("the call needs approval, and its arguments are over %d bytes", maxApprovalArgs), "send less at once")
	}
	return args, nil
}
