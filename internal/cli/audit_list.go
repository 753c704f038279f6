package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z"
	maxListed  = 1000
)

func (a *app) auditListCommand() *cobra.Command {
	var q event.Query
	f := follower{app: a}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the record, newest first",
		Long: "List the record, newest first. All the filters given must hold. A TIME is a span\n" +
			"back from now, such as 90m or 7d, a date, or an RFC 3339 time. Without a zone it is UTC.",
		Example: "  mandat audit list --under reader --verdict denied --since 1h\n" +
			"  mandat audit list --by corp:fay --kind approval\n" +
			"  mandat audit list --follow --since 1h --json\n" +
			"  mandat audit list --follow --json --proofs --cursor-file record.cursor >> record.jsonl",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case q.Limit < 1 || q.Limit > maxListed:
				return usagef("--limit must be from 1 to %d", maxListed).withHint("page with --after, or use \"mandat audit export\"")
			case !q.Until.IsZero() && !q.Since.Before(q.Until):
				return usagef("--since must be earlier than --until")
			case q.Cursor != "" && !q.Since.IsZero():
				return usagef("--cursor takes the place of --since").withHint("leave --since out: a span back from now would skip what came meanwhile")
			case q.Cursor == "" && cmd.Flags().Changed("cursor"):
				return usagef("--cursor is empty").withHint("to begin, use --follow --since TIME")
			case f.file == "" && cmd.Flags().Changed("cursor-file"):
				return usagef("--cursor-file is empty")
			case f.forever || f.file != "":
				return f.run(cmd.Context(), q)
			}
			return a.list(cmd.Context(), q)
		},
	}
	flags := cmd.Flags()
	flags.Var((*moment)(&q.Since), "since", "from `TIME` on")
	flags.Var((*moment)(&q.Until), "until", "before `TIME`")
	flags.StringVar(&q.Agent, "agent", "", "of an `AGENT`: all who have had a name, a DID or a delegation's id")
	flags.StringVar(&q.Under, "under", "", "of an `AGENT` and all below it")
	flags.StringVar(&q.Subject, "subject", "", "on behalf of `SUBJECT`: a user or a lead")
	flags.StringVar(&q.By, "by", "", "done by `WHO`: an operator's name, a person's subject or a DID")
	flags.StringVar(&q.Verifier, "verifier", "", "at the verifier `NAME`")
	flags.StringVar(&q.Tool, "tool", "", "of the tool `ID`, as VERIFIER/TOOL")
	flags.StringVar((*string)(&q.Verdict), "verdict", "", "with a `VERDICT`: allowed, denied (by people too), overruled or asked")
	flags.StringVar(&q.About, "about", "", "the steps of the request, plan or standing approval `ID`, and its calls")
	flags.StringVar((*string)(&q.Kind), "kind", "", fmt.Sprintf("of one `KIND`: %v", event.Kinds))
	flags.IntVar(&q.Limit, "limit", 50, "entries on a page")
	flags.StringVar(&q.After, "after", "", "continue after the page that ended at `MARK`")
	flags.BoolVarP(&f.forever, "follow", "f", false, "print entries as they come, oldest first; with --json, one a line")
	flags.StringVar(&q.Cursor, "cursor", "", "what came after `CURSOR`, oldest first")
	flags.StringVar((*string)(&f.file), "cursor-file", "", "print all that came after the cursor in `FILE`, and keep the next there; a new file begins at --since, or the first entry")
	flags.BoolVar(&q.Proofs, "proofs", false, "with --json, give each event whole, with what was signed")
	cmd.MarkFlagsMutuallyExclusive("cursor", "cursor-file", "after")
	cmd.MarkFlagsMutuallyExclusive("cursor-file", "until")
	cmd.MarkFlagsMutuallyExclusive("follow", "after")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	return cmd
}

func (a *app) list(ctx context.Context, q event.Query) error {
	page, err := ask(ctx, a, event.List, q)
	if err != nil {
		return err
	}
	if a.noteGaps(page, event.Page{}); page.Unindexed > 0 {
		a.notef("warning: the authority is still indexing %d entries after an upgrade, so approvals and stops may be missing; try again soon\n", page.Unindexed)
	}
	return a.report(page, func() {
		if a.printRows(page.Entries); len(page.Entries) == 0 && page.Next == "" {
			a.notef("no entry matches\n")
			if q.Subject != "" && !strings.Contains(q.Subject, ":") {
				a.notef("a user is written PROVIDER:SUB, as \"mandat tree\" shows them\n")
			}
		}
		switch {
		case q.Cursor != "" && page.Next != "":
			a.notef("there is more: for the next entries, give --cursor %s\n", page.Cursor)
		case q.Cursor != "":
			a.noteCursor(page.Cursor)
		case page.Next != "":
			a.notef("there is more: for older entries, add --after %s, or raise --limit\n", page.Next)
		}
	})
}

func (a *app) printRows(entries []event.Entry) {
	rows := [][]string{{"TIME", "EVENT", "ID", "AGENT", "FOR", "WHAT"}}
	for _, e := range entries {
		rows = append(rows, entryRow(e))
	}
	if len(entries) > 0 {
		a.table(rows)
	}
}

func entryRow(e event.Entry) []string {
	return []string{
		e.Time.Format(timeLayout), cmp.Or(string(e.Verdict), string(e.Kind)), e.Reference(),
		terminal.Shorten(cmp.Or(e.Who(), "-"), 32), terminal.Shorten(cmp.Or(e.For(), "-"), 64), terminal.Shorten(summarise(e), 120),
	}
}

// summarise says in a few words what happened.
func summarise(e event.Entry) string {
	what, detail := e.Line()
	if detail == "" {
		return what
	}
	return what + " (" + detail + ")"
}
