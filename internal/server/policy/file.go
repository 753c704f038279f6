package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const (
	maxRules     = 500
	maxApprovals = 16
	maxMessage   = 500
)

var ruleName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Verdict is what a rule does to a call that it matches. None grants anything.
type Verdict string

// The verdicts. Allow is only ever an outcome.
const (
	Allow  Verdict = "allow"
	Modify Verdict = "modify"
	Ask    Verdict = "ask"
	Defer  Verdict = "defer"
	Deny   Verdict = "deny"
)

// Policy is a checked file of rules. The nil Policy has none, and covers nobody.
type Policy struct {
	Version int `yaml:"version"`
	// Leads limits the policy to their trees. Without it, it covers all.
	Leads    []string  `yaml:"leads"`
	Rules    []rule    `yaml:"rules"`
	Examples []Example `yaml:"tests"`
}

type rule struct {
	Name      string            `yaml:"name"`
	When      string            `yaml:"when"`
	Verdict   Verdict           `yaml:"verdict"`
	Message   string            `yaml:"message"`
	Approvals int               `yaml:"approvals"`
	Approvers yaml.Node         `yaml:"approvers"` // a node, so that a key with no value is seen
	Set       map[string]string `yaml:"set"`
	Remove    []string          `yaml:"remove"`
	Observe   bool              `yaml:"observe"`

	approvers grant.Approvers
	when      cel.Program
	set       map[string]cel.Program
}

// Parse reads a policy, and compiles and type-checks every rule.
func Parse(text []byte) (*Policy, error) {
	var p Policy
	if err := errors.Join(yamlfile.Decode(text, &p), yamlfile.CheckVersion(p.Version)); err != nil {
		return nil, err
	}
	switch {
	case p.Rules == nil: // as a file has that was saved halfway
		return nil, errors.New(`rules is missing; for none, write "rules: []"`)
	case len(p.Rules) > maxRules:
		return nil, fmt.Errorf("there are %d rules, and the limit is %d", len(p.Rules), maxRules)
	case p.Leads != nil && len(p.Leads) == 0:
		return nil, errors.New("leads is empty; leave it out to cover all leads")
	}
	for _, lead := range p.Leads {
		if !ruleName().MatchString(lead) || lead != strings.ToLower(lead) {
			return nil, fmt.Errorf("leads has %.70q, which no lead can be named; list lower-case names, as in [a, b]", lead)
		}
	}
	env, err := newEnv()
	if err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for i := range p.Rules {
		r := &p.Rules[i]
		if !ruleName().MatchString(r.Name) || named[r.Name] {
			return nil, fmt.Errorf("rule %d needs a name of its own, of letters, digits, dots, dashes and underscores", i+1)
		}
		named[r.Name] = true
		if err := r.compile(env); err != nil {
			return nil, fmt.Errorf("rule %q: %w", r.Name, err)
		}
	}
	return &p, nil
}

// Covers reports whether the policy applies to a lead's tree.
func (p *Policy) Covers(lead string) bool {
	return p != nil && (p.Leads == nil || slices.Contains(p.Leads, lead))
}

// MayRefuse reports whether a rule can act on a lead's tree, and not only observe it.
func (p *Policy) MayRefuse(lead string) bool {
	return p.Covers(lead) && slices.ContainsFunc(p.Rules, func(r rule) bool { return !r.Observe })
}

func newEnv() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("attributes", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("now", cel.TimestampType),
		cel.Variable("depth", cel.IntType),
		cel.Variable("bearer", cel.BoolType),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(), ext.Math(),
		// Else has(args.body.amount) is just false for a body sent as text.
		cel.EnableErrorOnBadPresenceTest(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}
	for _, name := range []string{"agent", "name", "lead", "subject", "intent", "tool", "tier"} {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	for _, name := range []string{"chain", "scope", "labels", "groups"} {
		options = append(options, cel.Variable(name, cel.ListType(cel.StringType)))
	}
	return cel.NewEnv(options...)
}

func (r *rule) compile(env *cel.Env) (err error) {
	switch {
	case !slices.Contains([]Verdict{Deny, Ask, Defer, Modify}, r.Verdict):
		return errors.New("verdict must be deny, ask, defer or modify: a rule never grants")
	case (len(r.Set)+len(r.Remove) > 0) != (r.Verdict == Modify):
		return errors.New("set and remove go with the verdict modify, which needs one of them")
	case r.Approvals < 0 || r.Approvals > maxApprovals || (r.Approvals > 0 && r.Verdict != Ask):
		return fmt.Errorf("approvals goes with the verdict ask, and is at most %d", maxApprovals)
	case !r.Approvers.IsZero() && r.Verdict != Ask:
		return errors.New("approvers goes with the verdict ask")
	case len(r.Message) > maxMessage:
		return fmt.Errorf("the message is over %d bytes", maxMessage)
	case r.When == "":
		return errors.New(`when is missing; for every call, write "when: 'true'"`)
	}
	if r.approvers, err = yamlfile.ReadApprovers(&r.Approvers); err != nil {
		return err
	}
	if r.when, err = compile(env, r.When, true); err != nil {
		return fmt.Errorf("when: %w", err)
	}
	r.set = map[string]cel.Program{}
	for _, name := range slices.Sorted(maps.Keys(r.Set)) {
		if r.set[name], err = compile(env, r.Set[name], false); err != nil {
			return fmt.Errorf("set.%s: %w", name, err)
		}
	}
	return nil
}

func compile(env *cel.Env, source string, condition bool) (cel.Program, error) {
	checked, issues := env.Compile(source)
	if err := issues.Err(); err != nil {
		return nil, err
	}
	if got := checked.OutputType(); condition && !got.IsExactType(cel.BoolType) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives a %s, and must give true or false", got)
	}
	return env.Program(checked, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(1), boundProducts(env), cel.EvalOptions(cel.OptOptimize))
}
