package policy

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func denying(t *testing.T, when string) *Policy {
	return mustParse(t, fmt.Sprintf("rules: [{name: a, verdict: deny, when: '%s'}]", when))
}

func TestFunctionsOfTwoArgumentsAreBoundedBeforeTheyRun(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	large := fmt.Sprintf(`{"a":%q,"b":%q,"l":[%s""],"r":"a{1000}b"}`, long, long[:1000]+"b", strings.Repeat(`"",`, 50_000))
	for _, call := range []string{
		`args.a.indexOf(args.b) == 1`, `args.a.lastIndexOf(args.b) == 1`, `args.a.indexOf(args.b, 0) == 1`,
		`args.a.replace("a", args.b) == "ba"`, `args.a.replace("a", args.b, 1) == "ba"`,
		`args.l.join(args.b) == "xay"`, `args.a.matches(args.r)`, `matches(args.a, args.r)`,
	} {
		p := denying(t, call)
		if got := p.Apply(Call{Args: []byte(large)}); !strings.Contains(got.Message, "could not be evaluated") {
			t.Errorf("%s as a rule: %+v", call, got)
		}
		if got := p.Apply(Call{Args: []byte(`{"a":"ba","b":"a","l":["x","y"],"r":"^b"}`)}); !strings.Contains(got.Message, "no reason given") {
			t.Errorf("%s on small operands: %+v", call, got)
		}
		// Without the limit on cost, whose error would hide this one.
		env, _ := newEnv()
		checked, _ := env.Compile(call)
		program, _ := env.Program(checked, boundProducts(env))
		if _, err := eval(program, map[string]any{"args": parseArguments([]byte(large)).value}); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%s on large operands: %v", call, err)
		}
	}
	for _, call := range []string{`args.a.matches("b{300}")`, `args.a.replace("b", args.b) == ""`, `args.l.join() != ""`, `args.l.matches(args.r) && false`} {
		if got := denying(t, call).Apply(Call{Args: []byte(large)}); got.Verdict != Allow {
			t.Errorf("%s: %+v", call, got)
		}
	}
}

func TestAHugeArgumentFailsOnlyTheRulesThatUseIt(t *testing.T) {
	for _, huge := range []string{"[" + strings.Repeat("{},", 500_000) + "1]", strings.Repeat("[", 9000) + strings.Repeat("]", 9000)} {
		call, other := Call{Args: []byte(`{"a":` + huge + `,"b":[1],"c":1}`)}, denying(t, "args.b[0] != args.c")
		if got := denying(t, "size(args.a) == 0").Apply(call); got.Verdict != Deny {
			t.Errorf("a rule that uses it: %+v", got)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := other.Apply(call)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; got.Verdict != Allow || taken > 8<<20 {
			t.Errorf("another rule: %+v, with %d bytes", got, taken)
		}
	}
}

func TestALoopEndsWithItsTime(t *testing.T) {
	over, cancel := context.WithCancel(t.Context())
	cancel()
	program := denying(t, "[1, 2, 3].exists(n, n == depth)").Rules[0].when
	if value, _, err := program.ContextEval(over, map[string]any{"depth": 0}); err == nil {
		t.Errorf("it ran on, and gave %v", value)
	}
}

func FuzzApply(f *testing.F) {
	p, err := Parse([]byte(`
rules:
  - {name: copy, when: 'has(args.a)', verdict: modify, set: {b: 'args.a'}, remove: [c]}
  - {name: text, when: 'has(args.s) && args.s.replace(args.r, args.s).matches(args.r)', verdict: ask}
  - {name: list, when: 'has(args.l) && args.l.join(args.s).lastIndexOf(args.r) > 1', verdict: ask}`))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"a":[1,2.5,{"b":null}],"C":1e400,"s":"ab","r":"a+","l":["a"]}`)
	f.Fuzz(func(t *testing.T, args string) {
		if got := p.Apply(Call{Args: []byte(args)}); got.Args != nil && parseArguments(got.Args).raw == nil {
			t.Fatalf("%q became %q", args, got.Args)
		}
	})
}
