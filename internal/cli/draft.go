package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/wire/wording"
)

type draftFlags struct {
	calls      callFile
	name, from string
	schemaFlags
	// tier is zero without --tier.
	tier grant.Tier
}

func (a *app) grantDraftCommand() *cobra.Command {
	var f draftFlags
	var tier string
	cmd := &cobra.Command{
		Use:   "draft [flags] (--calls FILE | --openapi FILE --name V | --name V (--mcp URL | -- COMMAND…))",
		Short: "Draft a grant from calls or from schemas",
		Long: "Print a grant for you to review. It says why it chose each limit, and marks with OPEN\n" +
			"what still needs one. Nothing is applied.",
		Example: "  mandat grant draft --calls calls.jsonl > lead.yaml\n" +
			"  mandat grant draft --calls calls.jsonl --from lead.yaml > lead.new.yaml\n" +
			"  mandat grant draft --openapi openapi.yaml --name tickets\n" +
			"  mandat grant draft --name files -- npx -y @modelcontextprotocol/server-filesystem /srv/app",
		Args: commandAfterDashes,
		RunE: func(cmd *cobra.Command, command []string) (err error) {
			if f.command = command; cmd.Flags().Changed("tier") {
				if f.tier, err = parseTier(tier); err != nil {
					return err
				}
			}
			if err := f.check(); err != nil {
				return err
			}
			return a.draft(cmd.Context(), &f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.calls.path, "calls", "", "draft from the journal in `FILE`")
	flags.StringVar(&f.name, "name", "", "the verifier's `NAME`, for a draft from schemas")
	flags.StringVar(&tier, "tier", "", "the `TIER` of calls that state none (default critical); for schemas, the highest to include")
	flags.StringVar(&f.from, "from", "", "widen the grant in `FILE`, and show the difference on standard error")
	f.addTo(cmd, "take tiers, scopes and routes from the gateway's tools `FILE`")
	_ = cmd.RegisterFlagCompletionFunc("tier", completeTier) // the flag exists
	return cmd
}

func (f *draftFlags) check() error {
	switch fromCalls := f.calls.path != ""; {
	case f.sources(f.calls.path) != 1:
		return usagef("give exactly one source: --calls FILE | --openapi FILE | --mcp URL | -- COMMAND…")
	case !fromCalls && f.name == "":
		return usagef("--name NAME is missing").withHint("give the name under which the verifier is enrolled")
	case fromCalls && (f.name != "" || f.upstream.toolsFile != ""):
		return usagef("--name and --tools are for schemas: a journal names its own tools")
	case f.from == "-" && (f.calls.path == "-" || f.openapi == "-"):
		return usagef("only one file can be standard input")
	}
	return f.schemaFlags.check()
}

func (a *app) draft(ctx context.Context, f *draftFlags) error {
	if f.from != "" {
		return a.widen(ctx, f)
	}
	source := a.draftFromSchemas
	if f.calls.path != "" {
		source = a.draftFromCalls
	}
	d, err := source(ctx, f)
	if err != nil {
		return err
	}
	text, err := d.YAML()
	if err != nil {
		return err
	}
	for _, note := range d.Notes {
		a.notef("note: %s\n", note)
	}
	if n := d.Flags(); n > 0 {
		a.notef("warning: the draft leaves %s without a limit: look for OPEN in its comments\n", wording.Count(n, "value"))
	}
	return a.printDraft(text)
}

func (a *app) draftFromCalls(ctx context.Context, f *draftFlags) (draft.Draft, error) {
	d, err := draft.FromCalls(a.readCalls(ctx, &f.calls), f.tier)
	if errors.Is(err, draft.ErrAllDenied) {
		err = failf("%v", err).withHint("to widen the grant that denied them, add --from GRANT")
	}
	return d, err
}

// widen prints the whole widened grant, and on standard error what changed.
func (a *app) widen(ctx context.Context, f *draftFlags) error {
	text, err := a.readFile(ctx, f.from, maxTextFile)
	if err != nil {
		return fmt.Errorf("read the grant: %w", err)
	}
	if len(text) == 0 {
		return failf("%s is empty", f.from).withHint("a shell's > empties its file first, so send the draft to another")
	}
	if _, err := draft.Ceiling(text); err != nil {
		return fmt.Errorf("%s: %w", f.from, err)
	}
	var w draft.Widening
	var d draft.Draft
	if f.calls.path != "" {
		w, err = draft.WidenFor(text, a.readCalls(ctx, &f.calls), f.tier)
	} else if d, err = a.draftFromSchemas(ctx, f); err == nil {
		w, err = draft.AddTools(text, d)
	}
	if err != nil {
		return err
	}
	if err := a.printDraft(w.Text); err != nil {
		return err
	}
	fmt.Fprint(a.stderr, w.Diff)
	for _, note := range d.Notes {
		a.notef("note: %s\n", note)
	}
	a.notef("%s to %s\n", wording.Count(len(w.Changes), "change"), fileName(f.from))
	for _, line := range w.Changes {
		a.notef("  %s\n", line)
	}
	for _, warning := range w.Warnings {
		a.notef("WARNING: %s\n", warning)
	}
	return nil
}

// printDraft prints a grant's text, or with --json the grant.
func (a *app) printDraft(text []byte) error {
	request, err := grant.Parse(text)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(request)
	}
	_, err = a.stdout.Write(text)
	return err
}
