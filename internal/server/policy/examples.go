package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Example is a call with the verdict that the policy should give it.
type Example struct {
	Title  string  `yaml:"test"`
	Call   Call    `yaml:",inline"`
	Expect Verdict `yaml:"expect"`
	// Modified, if given, is what the arguments should become.
	Modified yamlfile.Object `yaml:"modified"`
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
	switch {
	case e.Expect == "":
		return out, errors.New("the test has no expect")
	case out.Verdict != e.Expect:
		return out, fmt.Errorf("expected %s, got %s", e.Expect, out.Verdict)
	case e.Modified != nil && !sameJSON(out.Args, e.Modified):
		return out, fmt.Errorf("expected the arguments %s, got %s", e.Modified, cmp.Or(string(out.Args), "them unchanged"))
	}
	return out, nil
}

func sameJSON(a, b []byte) bool {
	x, y := jsontext.Value(a).Clone(), jsontext.Value(b).Clone()
	return x.Canonicalize() == nil && y.Canonicalize() == nil && bytes.Equal(x, y)
}
