package cli

import (
	"fmt"
	"strings"

	"github.com/mandat/mandat/internal/agent/project"
)

const startedAuthority = "Started the authority in the background, as process %d.\n"

// setUp is what init reports.
type setUp struct {
	Authority  string   `json:"authority"`
	PID        int      `json:"pid,omitzero"` // if init started the authority
	Lead       string   `json:"lead"`
	Credential string   `json:"credential"`
	Grant      string   `json:"grant"`
	Applied    bool     `json:"applied"` // the grant had been edited
	Settings   string   `json:"settings"`
	Denial     string   `json:"denial"`
	Warnings   []string `json:"warnings"`
	// Learned has the commands of each manifest, if this run took the starter.
	Learned []learned `json:"learned,omitzero"`
	// Kept are the copies of the files that a starter replaced.
	Kept []string `json:"kept,omitempty"`
	// NewStarter says that --starter has something to offer.
	NewStarter bool `json:"new_starter,omitzero"`
}

type learned struct {
	Manifest string   `json:"manifest"`
	Commands []string `json:"commands"`
}

func (s *setUp) learn(starter project.Starter) {
	s.Learned, s.Warnings = []learned{}, append(s.Warnings, starter.Warnings...)
	for _, found := range starter.Found {
		s.Learned = append(s.Learned, learned{found.Manifest, found.Commands})
	}
}

func (a *app) reportSetUp(s setUp, p *project.Project) error {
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
		a.warn(s.Warnings)
	})
}

func (a *app) printStarter(all []learned, host project.Host) {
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
		a.printf("  and those of %s, which the grant lists\n", count(more, "further manifest"))
	}
}
