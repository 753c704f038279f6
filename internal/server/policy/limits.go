package policy

import (
	"context"
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

const (
	// maxCost bounds one expression's work, in CEL's units: about a megabyte of
	// text scanned, or some thousand list items. Past it the rule denies.
	maxCost = 200_000
	// maxTime ends a loop over what CEL counts too low, such as the size of a long text.
	maxTime = 2 * time.Second
	// maxSteps bounds one call of a function. CEL counts a call only once it is over.
	maxSteps = 100 * maxCost
	// maxPatternBytes bounds a regular expression that is not written in the rule.
	maxPatternBytes = 4 << 10
)

func eval(program cel.Program, variables map[string]any) (ref.Val, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	value, _, err := program.ContextEval(ctx, variables)
	return value, err
}

// products has the steps of the functions that take the product of their operands'
// sizes, in time or in memory. An agent may have sent both operands.
var products = map[string]func(operands []ref.Val) int64{
	"indexOf":     searchSteps,
	"lastIndexOf": searchSteps,
	"join":        func(o []ref.Val) int64 { return size(o[0]) * int64(len(text(o[len(o)-1]))) },
	"replace":     func(o []ref.Val) int64 { return int64(strings.Count(text(o[0]), text(o[1]))) * size(o[2]) },
	"matches":     matchSteps,
}

func searchSteps(o []ref.Val) int64 { return size(o[0]) * size(o[1]) }

func matchSteps(o []ref.Val) int64 {
	if size(o[1]) > maxPatternBytes {
		return maxSteps + 1
	}
	pattern, err := syntax.Parse(text(o[1]), syntax.Perl)
	if err != nil {
		return 0 // the function fails likewise
	}
	program, err := syntax.Compile(pattern.Simplify())
	if err != nil {
		return 0
	}
	return size(o[0]) * int64(len(program.Inst))
}

func text(v ref.Val) string {
	s, _ := v.(types.String)
	return string(s)
}

func size(v ref.Val) int64 {
	if list, ok := v.(traits.Lister); ok {
		n, _ := list.Size().(types.Int)
		return int64(n)
	}
	return int64(len(text(v)))
}

// boundProducts makes each function in products fail before it does too much.
func boundProducts(env *cel.Env) cel.ProgramOption {
	return cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if !isCall || products[call.Function()] == nil {
			return step, nil
		}
		bindings, err := env.Functions()[call.Function()].Bindings()
		i := slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == call.Function() })
		if err != nil || i < 0 {
			return nil, errors.New("CEL lacks the function " + call.Function())
		}
		steps, function := products[call.Function()], bindings[i]
		return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(operands ...ref.Val) ref.Val {
			switch {
			case function.OperandTrait != 0 && !operands[0].Type().HasTrait(function.OperandTrait):
				return types.NoSuchOverloadErr()
			case steps(operands) > maxSteps:
				return types.NewErr("the operands are too large")
			case function.Function != nil:
				return function.Function(operands...)
			}
			return function.Binary(operands[0], operands[1])
		}), nil
	})
}
