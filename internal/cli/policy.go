package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/server/policy"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) policyCommand() *cobra.Command {
	return group("policy", "Try the operator's rules offline", &cobra.Command{
		Use:     "test FILE",
		Short:   "Check a policy file, and run the example calls under its \"tests\"",
		Example: "  mandat policy test policy.yaml",
		Args:    exactly("FILE"),
		RunE:    func(_ *cobra.Command, args []string) error { return a.testPolicy(args[0]) },
	})
}

type policyResult struct {
	Test     string         `json:"test"`
	Verdict  policy.Verdict `json:"verdict"`
	Matched  []string       `json:"matched"`
	Observed []string       `json:"observed"`
	Failure  string         `json:"failure,omitzero"`
}

func (a *app) testPolicy(path string) error {
	file, err := policy.Load(path)
	if err != nil {
		return err
	}
	p := file.Current()
	var results []policyResult
	var rows [][]string
	failed := 0
	for _, example := range p.Examples {
		outcome, err := p.Try(example)
		result := policyResult{cmp.Or(example.Title, example.Call.Tool), outcome.Verdict, outcome.Matched, outcome.Observed, ""}
		mark, detail := "ok", strings.Join(outcome.Matched, " ")
		if len(outcome.Observed) > 0 {
			detail += " (observed " + strings.Join(outcome.Observed, " ") + ")"
		}
		if err != nil {
			failed++
			result.Failure, mark, detail = err.Error(), "FAIL", err.Error()+"; "+cmp.Or(outcome.Message, "no rule matched")
		}
		results, rows = append(results, result), append(rows, []string{mark, result.Test, string(outcome.Verdict), strings.TrimSpace(detail)})
	}
	err = a.report(map[string]any{"rules": len(p.Rules), "tests": results, "failed": failed}, func() {
		a.table(rows)
		a.printf("%s, %s, %d failed\n", wording.Count(len(p.Rules), "rule"), wording.Count(len(results), "test"), failed)
	})
	if err == nil && failed > 0 {
		return exitCode(exitFailure)
	}
	return err
}
