package cli

import (
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "See a chain delegated, checked and stopped",
		Long:  "Run a real authority, a tool server and a chain of agents on loopback. It leaves nothing behind.",
		Args:  exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var steps []demo.Step
			err := demo.Run(cmd.Context(), func(step demo.Step) {
				if steps = append(steps, step); !a.json {
					a.printStep(len(steps), step)
				}
			})
			if err != nil {
				return failf("the demo went wrong: %v", err)
			}
			return a.report(steps, func() { a.printf("To do this yourself, start with \"mandat serve\".\n") })
		},
	}
}

func (a *app) printStep(number int, step demo.Step) {
	a.printf("%d. %s\n", number, step.Title)
	for _, line := range step.Lines {
		a.printf("   %s\n", line)
	}
	if step.Tree != nil {
		a.printTree(step.Tree, true)
	}
	a.printf("\n")
}
