// Package policy applies the operator's CEL rules to a call that its grant
// allows. A rule can only take away, and a rule that errs denies.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cel.dev/cel-go/common/types"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Call is what rules can see.
type Call struct {
	Agent   string          `yaml:"agent"`
	Name    string          `yaml:"name"`
	Lead    string          `yaml:"lead"`
	Subject string          `yaml:"subject"`
	Intent  string          `yaml:"intent"`
	Chain   []string        `yaml:"chain"`
	Tool    string          `yaml:"tool"`
	Tier    string          `yaml:"tier"`
	Scope   []string        `yaml:"scope"`
	Labels  []string        `yaml:"labels"`
	Bearer  bool            `yaml:"bearer"`
	Now     time.Time       `yaml:"now"`
	Args    yamlfile.Object `yaml:"args"`
	// Attributes are the lead's.
	Attributes yamlfile.Object `yaml:"attributes"`
	// Groups are the user's. LookUpGroups, if set, takes their place, and is called only
	// if a rule needs them. A rule fails if they are not known.
	Groups       []string                             `yaml:"groups"`
	LookUpGroups func() (groups []string, known bool) `yaml:"-"`
	// Ambiguous names the arguments that have no single reading. A rule that uses one fails.
	Ambiguous []string `yaml:"-"`
}

var errNoGroups = errors.New("it needs the user's groups, which are not known for this chain")

// groups is a lazy CEL variable.
func (c Call) groups() any {
	if c.LookUpGroups == nil {
		return c.Groups
	}
	if groups, known := c.LookUpGroups(); known {
		return groups
	}
	return types.WrapErr(errNoGroups)
}

// attributes is one too. Its numbers are read as those of arguments are.
func (c Call) attributes() any { return parseArguments(c.Attributes).value() }

// Outcome is the strictest verdict of the rules that matched.
type Outcome struct {
	Verdict Verdict
	// Message names the rule behind the verdict. It holds no argument's value.
	Message string
	// Asks has the demand of each `ask` rule that matched. All must be met.
	Asks []Demand
	// Args is set if a rule modified them.
	Args []byte
	// Matched and Observed list "RULE:VERDICT" for rules that did and would have acted.
	Matched, Observed []string
}

// A Demand is what one `ask` rule wants: so many different people, of its approvers.
type Demand struct {
	Approvals int
	// Approvers is nil for operators, unless the rule names them.
	Approvers grant.Approvers
	// Message names the rule, as the outcome's does.
	Message string
}

var strictness = []Verdict{Allow, Modify, Ask, Defer, Deny}

// Apply runs the rules in order, each on the arguments as they are by then. If
// any were modified, the other rules see the result as well.
func (p *Policy) Apply(call Call) Outcome {
	out := Outcome{Verdict: Allow}
	if !p.Covers(call.Lead) || len(p.Rules) == 0 {
		return out
	}
	args := parseArguments(call.Args)
	args.ambiguous = call.Ambiguous
	variables := map[string]any{
		"agent": call.Agent, "name": call.Name, "lead": call.Lead, "subject": call.Subject, "intent": call.Intent,
		"chain": call.Chain, "depth": max(len(call.Chain)-1, 0), "tool": call.Tool, "tier": call.Tier,
		"scope": call.Scope, "labels": call.Labels, "bearer": call.Bearer, "now": call.Now, "args": args.value,
	}
	variables["groups"], variables["attributes"] = call.groups, call.attributes
	for _, r := range p.Rules {
		out.run(r, variables, args)
	}
	if args.modified {
		for _, r := range p.Rules {
			if r.Verdict != Modify {
				out.run(r, variables, args)
			}
		}
		var err error
		if out.Args, err = args.encode(); err != nil {
			return Outcome{Verdict: Deny, Message: "policy made arguments that are not JSON"}
		}
	}
	return out
}

func (out *Outcome) run(r rule, variables map[string]any, args *arguments) {
	verdict, message := r.Verdict, cmp.Or(r.Message, "no reason given")
	matched, err := r.matches(variables)
	if matched && r.Verdict == Modify && !r.Observe {
		err = args.modify(r, variables)
	}
	switch {
	case errors.Is(err, errNoGroups):
		verdict, message = Deny, errNoGroups.Error()
	case err != nil: // CEL's error could quote a value
		verdict, message = Deny, "it could not be evaluated, as when an argument or an attribute is missing, has another type, is too large or is ambiguous"
	case !matched:
		return
	}
	list, entry := &out.Matched, r.Name+":"+string(verdict)
	if r.Observe {
		list = &out.Observed
	}
	if slices.Contains(*list, entry) {
		return
	}
	if *list = append(*list, entry); r.Observe {
		return
	}
	message = fmt.Sprintf("policy rule %q: %s", r.Name, message)
	if verdict == Ask {
		out.Asks = append(out.Asks, Demand{max(r.Approvals, 1), r.approvers, message})
	}
	if slices.Index(strictness, verdict) > slices.Index(strictness, out.Verdict) {
		out.Verdict, out.Message = verdict, message
	}
}

func (r rule) matches(variables map[string]any) (bool, error) {
	value, err := eval(r.when, variables)
	if err != nil {
		return false, err
	}
	matched, ok := value.Value().(bool)
	if !ok {
		return false, errors.New("the condition is not true or false")
	}
	return matched, nil
}
