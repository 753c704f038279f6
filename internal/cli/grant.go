package cli

import (
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/draft/trial"
)

func (a *app) grantCommand() *cobra.Command {
	return group("grant", "Try grants offline", a.grantCheckCommand(), a.grantDraftCommand(), a.grantNarrowCommand())
}

func needFiles(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("a grant's FILE is missing")
	}
	return nil
}

func (a *app) grantNarrowCommand() *cobra.Command {
	var f requestFlags
	cmd := &cobra.Command{
		Use:   "narrow PARENT [CHILD...]",
		Short: "Show what a child would get",
		Long: "Show what a child would get. PARENT is a lead's grant, and each CHILD file asks for\n" +
			"the next hop. Flags, as for \"mandat delegate\", ask for one more.",
		Example: "  mandat grant narrow lead.yaml reader.yaml\n  mandat grant narrow lead.yaml --tier read --ttl 10m",
		Args:    needFiles,
		RunE: func(cmd *cobra.Command, paths []string) error {
			files, err := a.readGrantFiles(cmd.Context(), paths)
			if err != nil {
				return err
			}
			g := files.Last()
			request, err := f.request(cmd.Context(), a)
			if err != nil {
				return err
			}
			if asked, _ := request.MarshalJSON(); len(paths) == 1 || string(asked) != "{}" { // f.request has marshalled it
				if g, err = g.Narrow(request); err != nil {
					return err
				}
			}
			return a.reportGrant(g)
		},
	}
	f.addTo(cmd)
	return cmd
}

func (a *app) reportGrant(g grant.Grant) error {
	data, err := g.MarshalJSON()
	if err != nil {
		return err
	}
	return a.report(g, func() { a.printYAML("", data) })
}

func (a *app) printYAML(indent string, data []byte) { a.printIndented(indent, draft.Readable(data)) }

// warnOf names what is valid in a grant, but surely unmeant.
func (a *app) warnOf(f trial.File) {
	for _, w := range append(f.Grant.Warnings(), draft.Unlimited(f.Text)...) {
		a.notef("warning: %s: %s: %s\n", f.Path, w.Field, w.Message)
		if w.Hint != "" {
			a.notef("hint: %s\n", w.Hint)
		}
	}
}

// warnOfCeiling is warnOf for a lead's grant. What is invalid, the authority refuses.
func (a *app) warnOfCeiling(name string, text []byte) {
	if files, err := (trial.Files{}).With(name, text); err == nil {
		a.warnOf(files[0])
	}
}
