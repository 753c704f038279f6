package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/yamlfile"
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

// The states of a finding.
const (
	isWell  = "ok"
	isNote  = "note"
	isFault = "fault"
)

// A finding is the result of one of doctor's checks.
type finding struct {
	Part    string `json:"part"`
	State   string `json:"state"`
	Message string `json:"message"`
	Mend    string `json:"mend,omitzero"`
}

// An examination is one run of doctor. A check that needs a part with a fault is
// left out, so that each fault shows once.
type examination struct {
	*app
	dir string // the data folder
	// issuer is the authority's URL, if it can decide calls.
	issuer string
	// leads is nil unless the authority answers an operator.
	leads map[string]api.Party

	seenLeads map[string]bool // by their credentials' paths

	part     string
	findings []finding
}

func (e *examination) add(state, mend, format string, args ...any) {
	e.findings = append(e.findings, finding{e.part, state, fmt.Sprintf(format, args...), mend})
}

func (e *examination) well(format string, args ...any)        { e.add(isWell, "", format, args...) }
func (e *examination) note(mend, format string, args ...any)  { e.add(isNote, mend, format, args...) }
func (e *examination) fault(mend, format string, args ...any) { e.add(isFault, mend, format, args...) }

func (a *app) doctor(ctx context.Context) (err error) {
	e := &examination{app: a, seenLeads: map[string]bool{}}
	if e.dir, err = a.dataDir(); err != nil {
		return err
	}
	projects := project.Guarded(e.dir)
	signIns := e.savedSignIns()
	e.checkAuthority(ctx, projects, signIns)
	e.part = "sign-in"
	for _, own := range signIns {
		e.checkSignIn(ctx, own)
	}
	if e.part = "hooks"; projects == nil {
		e.note("", "the working folder is in no project that \"mandat init claude-code\" or \"mandat init cursor\" has set up")
	}
	for _, p := range projects {
		e.checkHooks(ctx, p)
	}
	e.part = "gateways"
	e.checkGateways(ctx)
	if ctx.Err() != nil { // the faults would be its own
		return context.Cause(ctx)
	}
	faults := len(slices.DeleteFunc(slices.Clone(e.findings), func(f finding) bool { return f.State != isFault }))
	if err := a.report(map[string]any{"ok": faults == 0, "checks": e.findings}, func() { e.print(faults) }); err != nil || faults == 0 {
		return err
	}
	return exitCode(exitFailure)
}

func (e *examination) print(faults int) {
	var rows [][]string
	for _, f := range e.findings {
		if rows = append(rows, []string{f.State, f.Part, f.Message}); f.Mend != "" {
			rows = append(rows, []string{"", "", "-> " + f.Mend})
		}
	}
	if e.table(rows); faults == 0 {
		e.printf("\nAll is well.\n")
	} else {
		e.printf("\n%s. Mend the first, and run this again.\n", count(faults, "fault"))
	}
}

// command returns a line that acts on the same data folder and authority as this run.
func (e *examination) command(line string) string {
	for _, flag := range [][2]string{{"--data", e.data}, {"--as", e.as}} {
		if flag[1] != "" {
			path, _ := filepath.Abs(flag[1]) // fails only without a working folder
			line += " " + flag[0] + " " + terminal.Word(path)
		}
	}
	return line
}

// checkLead reports whether a lead can make calls. again is the init that set it up.
func (e *examination) checkLead(ctx context.Context, path, grantFile, again string) bool {
	e.seenLeads[path] = true
	own, err := credential.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		e.fault(again, "the lead's key, %s, is gone, so every call is denied", path)
		return false
	} else if err != nil {
		e.fault("rm "+terminal.Word(path)+" && "+again, "every call is denied: %v", err)
		return false
	}
	if e.issuer != "" && own.Issuer != e.issuer {
		e.note("give that one's operator with --as; or, to move it: "+again+" --undo && "+again, "the lead belongs to another authority, at %s", own.Issuer)
		return true
	}
	lead, enrolled := e.leads[own.Key.DID().String()]
	switch {
	case e.leads == nil:
		return e.issuer != ""
	case !enrolled:
		e.fault(again+" --undo && "+again, "the authority does not know the lead, so every call is denied")
		return false
	case lead.Stopped:
		e.fault(e.command("mandat resume "+lead.Name), "every call is denied, since the lead %s is stopped; after \"revoke --all\", give resume --all too", lead.Name)
		return false
	}
	if applied, err := e.hasGrant(ctx, lead, grantFile); err != nil {
		e.fault("mend it, then: "+again, "the grant cannot be applied: %v", err)
	} else if !applied {
		e.fault(again, "%s is not the grant that the lead %s has", grantFile, lead.Name)
	}
	return true
}

func (e *examination) hasGrant(ctx context.Context, lead api.Party, file string) (bool, error) {
	ceiling, err := yamlfile.ReadGrant(file)
	if err == nil {
		lead.Grant, err = ceiling.MarshalJSON()
	}
	if err != nil {
		return false, err
	}
	would, err := ask(ctx, e.app, api.Apply, api.Roster{Parties: []api.Enrolment{lead.Enrolment}, DryRun: true})
	if api.AccessDenied.Is(err) {
		e.note("", "only an admin can see whether %s is applied", file)
		return true, nil
	}
	return len(would.Changes) == 0, err
}
