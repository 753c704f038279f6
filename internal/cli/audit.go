package cli

import (
	"bufio"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read the record, and check it offline",
		a.auditListCommand(),
		a.auditShowCommand(),
		&cobra.Command{
			Use:     "export",
			Short:   "Write the whole record as JSON Lines, ending in a checkpoint",
			Example: "  mandat audit export > record.jsonl",
			Args:    exactly(),
			RunE:    func(cmd *cobra.Command, _ []string) error { return a.export(cmd.Context()) },
		},
		a.auditVerifyCommand(),
		&cobra.Command{
			Use:     "receipt ID",
			Short:   "Write the proof that an entry is in the record",
			Example: "  mandat audit receipt DECISION > receipt.json",
			Args:    exactly("ID"),
			RunE: func(cmd *cobra.Command, args []string) error {
				return a.printLine(ask(cmd.Context(), a, event.Receipt, event.Reference{ID: args[0]}))
			},
		},
		&cobra.Command{
			Use:   "checkpoint",
			Short: "Write the record's signed size and hash, to hold later exports to",
			Args:  exactly(),
			RunE: func(cmd *cobra.Command, _ []string) error {
				return a.printLine(ask(cmd.Context(), a, event.Checkpoint, api.None{}))
			},
		},
	)
}

func (a *app) printLine(line event.Line, err error) error {
	if err != nil {
		return err
	}
	return a.writeLines([]event.Line{line})
}

func (a *app) writeLines(lines []event.Line) error {
	a.reported = true
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	for _, line := range lines {
		text, err := json.Marshal(&line)
		if err != nil {
			return err
		}
		_, _ = out.Write(append(audit.ASCII(text), '\n')) // Flush reports a failure
	}
	return out.Flush()
}

func (a *app) export(ctx context.Context) error {
	meter := a.newMeter("exporting", !isTerminal(a.stdout))
	defer meter.clear()
	for query := new(event.ExportQuery); query != nil; {
		page, err := ask(ctx, a, event.Export, *query)
		if err != nil {
			return err
		}
		if err := a.writeLines(page.Lines); err != nil {
			return fmt.Errorf("write the export: %w", err)
		}
		if query = page.Next; query != nil {
			meter.show(query.From, query.Until)
		}
	}
	return nil
}
