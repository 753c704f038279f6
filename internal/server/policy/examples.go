package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Example is a call with the verdict that the policy should give it.
type Example struct {
	Title  string  `yaml:"test"`
	Call   Call    `yaml:",inline"`
	Expect Verdict `yaml:"expect"`
	// Modified, if given, is what the arguments should become.
	Modified yamlfile.Object `yaml:"modified"`
	// Approvers, if given, are all whom the rules that ask should name.
	Approvers yaml.Node `yaml:"approvers"`
}

// Try applies the policy to an example. The error says how the outcome differs
// from what it expects.
func (p *Policy) Try(e Example) (Outcome, error) {
	call := e.Call
	call.Tier = cmp.Or(call.Tier, "critical")
	if call.Lead == "" && len(p.Leads) > 0 {
		call.Lead = p.Leads[0]
	}
	if call.Now.IsZero() {
		call.Now = time.Now()
	}
	out := p.Apply(call)
	approvers, err := yamlfile.ReadApprovers(&e.Approvers)
	switch {
	case err != nil:
		return out, err
	case e.Expect == "":
		return out, errors.New("the test has no expect")
	case out.Verdict != e.Expect:
		return out, fmt.Errorf("expected %s, got %s", e.Expect, out.Verdict)
	case e.Modified != nil && !sameJSON(out.Args, e.Modified):
		return out, fmt.Errorf("expected the arguments %s, got %s", e.Modified, cmp.Or(string(out.Args), "them unchanged"))
	case approvers != nil && !slices.Equal(approvers, out.approvers()):
		return out, fmt.Errorf("expected the approvers [%s], got [%s]", approvers, strings.Join(out.approvers(), ", "))
	}
	return out, nil
}

// approvers returns those of all the rules that ask, sorted.
func (out Outcome) approvers() (all []string) {
	for _, ask := range out.Asks {
		if all = append(all, ask.Approvers...); ask.Approvers == nil {
			all = append(all, "operators")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func sameJSON(a, b []byte) bool {
	x, y := jsontext.Value(a).Clone(), jsontext.Value(b).Clone()
	return x.Canonicalize() == nil && y.Canonicalize() == nil && bytes.Equal(x, y)
}
