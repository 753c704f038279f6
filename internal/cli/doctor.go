package cli

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/setup/doctor"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the hooks, the authority, the clock and the gateways",
		Long: "Check the authority, the clock, the hooks of the project around the working folder and\n" +
			"the gateways, and say how to mend each fault. Like a hook, it starts what init had\n" +
			"started. The exit code is 1 if there is a fault.",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	}
}

func (a *app) doctor(ctx context.Context) (err error) {
	config := doctor.Config{
		Operator: a.operatorCredential, OperatorIsNamed: a.operatorIsNamed(), SignIns: a.savedSignIns(),
		Client: a.client, Agent: a.agentOf, Hint: func(err error) string { return explain(err).Hint },
	}
	if config.Data, err = a.dataDir(); err != nil {
		return err
	}
	for _, flag := range [][2]string{{"--data", a.data}, {"--as", a.as}} {
		if flag[1] != "" {
			config.Flags += " " + flag[0] + " " + terminal.Word(absolute(flag[1]))
		}
	}
	findings, faults := doctor.Examine(ctx, config)
	if ctx.Err() != nil { // the faults would be its own
		return context.Cause(ctx)
	}
	if err := a.report(map[string]any{"ok": faults == 0, "checks": findings}, func() { a.printFindings(findings, faults) }); err != nil || faults == 0 {
		return err
	}
	return exitCode(exitFailure)
}

// savedSignIns returns that of --as, if it is one, or without --as those that connect keeps.
func (a *app) savedSignIns() (saved []doctor.SignIn) {
	var paths []string
	if dir, err := signInDir(); err == nil {
		names, _ := fs.Glob(os.DirFS(dir), "*.json") // the pattern is valid
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if named, err := a.credentialPath(); err == nil {
		paths = []string{named}
	}
	for _, path := range paths {
		if own, _ := credential.Load(path); own.SignIn != nil {
			saved = append(saved, doctor.SignIn{Credential: own, Again: a.loginLine("--out", path)})
		}
	}
	return saved
}

func (a *app) printFindings(findings []doctor.Finding, faults int) {
	var rows [][]string
	for _, f := range findings {
		if rows = append(rows, []string{f.State, f.Part, f.Message}); f.Mend != "" {
			rows = append(rows, []string{"", "", "-> " + f.Mend})
		}
	}
	if a.table(rows); faults == 0 {
		a.printf("\nAll is well.\n")
	} else {
		a.printf("\n%s. Mend the first, and run this again.\n", wording.Count(faults, "fault"))
	}
}
