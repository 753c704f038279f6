package cli

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/setup/hookinit"
	"github.com/mandat/mandat/internal/wire/wording"
)

const startedAuthority = "Started the authority in the background, as process %d.\n"

// noteStart tells of an authority that a run has started and leaves running, though it failed.
func (a *app) noteStart(s hookinit.Report, failure error) error {
	if failure != nil && s.PID != 0 {
		a.notef(startedAuthority, s.PID)
	}
	return failure
}

func (a *app) reportSetUp(s hookinit.Report, p *project.Project, failure error) error {
	if failure != nil {
		return a.noteStart(s, failure)
	}
	again := "mandat init " + p.Host.Name
	return a.report(s, func() {
		a.printf("%s is under Mandat in this folder, from its next start.\n", p.Host.Name)
		rows := [][]string{{"  authority", s.Authority}, {"  lead", s.Lead}, {"  grant", s.Grant}, {"  hooks", s.Settings}}
		for _, file := range s.Kept {
			rows = append(rows, []string{"  kept", file})
		}
		a.table(rows)
		if s.PID != 0 {
			a.printf(startedAuthority, s.PID)
		}
		if s.Applied {
			a.printf("Applied the changed grant. Open sessions get it with their next call.\n")
		}
		if s.Learned != nil {
			a.printStarter(s.Learned, p.Host)
		}
		a.printf("\nAsked to read its own key, the agent hears:\n  %s\n\n", s.Denial)
		a.table([][]string{
			{"After a prompt or a denial", "mandat why explains it; mandat allow adds that kind of call"},
			{"To change what it may do", "edit the grant, then: " + again},
			{"If something seems broken", "mandat doctor"},
			{"To stop it at once", "mandat revoke " + s.Lead},
			{"To undo this", again + " --undo"},
		})
		a.printf("A hook is not a sandbox: a command that the grant allows runs with your rights.\n")
		if s.NewStarter {
			a.printf("\nThere is a newer starter for this project. To see what it changes, and take it up: %s --starter\n", again)
		}
		a.warn(s.Warnings...)
	})
}

func (a *app) printStarter(all []hookinit.Learned, host project.Host) {
	const maxManifests, maxCommands = 8, 8
	a.printf("\nThe starter grant gives three answers:\n")
	a.table([][]string{
		{"  passes", "reading, searching and editing the project, everyday git, its builds, tests and linters"},
		{"  asks you", "pushes, installs, the network, destructive commands and all else"},
		{"  refused", "secrets, Mandat's files and whatever would switch the hooks off"},
	})
	if host.Name == project.Cursor.Name {
		a.printf("Cursor shows no prompt for a hook, so such a call is denied until you approve it; the denial says how.\n")
	}
	if len(all) == 0 {
		a.printf("It found no manifest, so builds and tests will ask.\n")
		return
	}
	a.printf("It learned these commands:\n")
	var rows [][]string
	for _, one := range all[:min(len(all), maxManifests)] {
		commands := strings.Join(one.Commands[:min(len(one.Commands), maxCommands)], ", ")
		if more := len(one.Commands) - maxCommands; more > 0 {
			commands += fmt.Sprintf(" and %d more", more)
		}
		rows = append(rows, []string{"  " + one.Manifest, commands})
	}
	a.table(rows)
	if more := len(all) - maxManifests; more > 0 {
		a.printf("  and those of %s, which the grant lists\n", wording.Count(more, "further manifest"))
	}
}

func (a *app) printOffer(o *hookinit.Offer, p *project.Project) {
	show := func(heading, diff string) {
		a.printDiff(heading, diff)
		a.printf("\n")
	}
	var added [][]string
	for _, name := range o.Own.Names(o.Grants) {
		if _, had := o.Own[name]; !had && name != project.GrantFile {
			comment, _, _ := strings.Cut(o.Grants[name], ".")
			added = append(added, []string{"  " + path.Base(name), strings.TrimPrefix(comment, "# ")})
		} else if diff, changes := o.Changes[p.Path(name)]; changes {
			show(p.Path(name), diff)
		}
	}
	if added != nil {
		a.printf("New grants for types of sub-agent, in %s:\n", filepath.Dir(p.Path(project.DefaultFile)))
		a.table(added)
		a.printf("\n")
	}
	switch _, changes := o.Changes[p.Grant()]; {
	case changes && o.KeepsText:
		a.printf("Your grant has changes of its own, and keeps them.\n")
	case changes && o.Edits != "":
		show("Your grant had been edited. These changes go into the new one, except where a warning says otherwise", o.Edits)
		a.printf("A command or folder that you had taken out is now asked about, where it was refused.\n")
	}
	if len(o.Changes) == 0 {
		a.printf("The starter changes none of the grants.\n")
	} else if len(o.Own) > 0 {
		a.printf("Each file that changes is kept beside the new one, as NAME.old-N.\n")
	}
	a.warn(o.Warnings...)
}
