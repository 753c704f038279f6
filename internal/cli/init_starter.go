package cli

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/text/textfile"
)

// An offer is what taking up the starter would change.
type offer struct {
	DryRun bool `json:"dry_run,omitzero"`
	// Edits is the difference between the last starter and the owner's grant.
	Edits string `json:"edits,omitzero"`
	// Changes has a difference for each file.
	Changes  map[string]string `json:"changes"`
	Warnings []string          `json:"warnings"`

	plan project.Plan
	// keepsText says that the new grant is the owner's text, with the starter's changes.
	keepsText bool
	// dropsEdits says that it lacks a change of the owner's, which may be a restriction.
	dropsEdits bool
}

func (a *app) takeStarter(ctx context.Context, p *project.Project, dryRun, yes bool) error {
	own, starter, err := survey(p)
	if err != nil {
		return err
	}
	o, err := newOffer(p, own, starter.Grants)
	if err != nil {
		return err
	}
	_, warnings, err := p.CheckGrants(ctx, o.plan.Grants)
	if err != nil {
		return failf("nothing was applied; with the starter and your changes, %v", err)
	}
	if o.DryRun = dryRun; dryRun {
		o.Warnings = append(append(o.Warnings, warnings...), starter.Warnings...)
		return a.report(o, func() {
			a.printOffer(o, p, own)
			a.warn(o.Warnings)
			a.printf("Dry run: nothing was changed or started.\n")
		})
	}
	before := a.preface()
	before.printOffer(o, p, own)
	a.warn(o.Warnings)
	if yes && o.dropsEdits {
		return failf("nothing was changed, since --yes never drops a change of yours").withHint("run this on a terminal without --yes, or take those changes out of the grant first")
	}
	if err := a.consent(ctx, yes || len(o.Changes) == 0, "give --yes"); err != nil {
		return err
	}
	if now, err := p.Grants(); err != nil || !maps.Equal(now, own) {
		return failf("the grants have just been changed, by you or by another run; run this again")
	}
	s, err := a.applyPlan(ctx, p, o.plan, true)
	if err != nil {
		return err
	}
	if s.learn(starter); a.json {
		s.Warnings = append(s.Warnings, o.Warnings...)
	}
	before.printf("\n")
	return a.reportSetUp(s, p)
}

func newOffer(p *project.Project, own, next project.Grants) (o offer, err error) {
	last, err := p.LastStarter()
	if err != nil {
		return o, err
	}
	first, err := p.FirstStarter()
	if err != nil {
		return o, err
	}
	o.plan, o.Changes = project.Plan{Grants: project.Grants{}, Starter: next}, map[string]string{}
	hasOwnDefault := own[project.DefaultFile] != "" && decoded(own[project.DefaultFile]) != last[project.DefaultFile]
	var withheld []string
	for _, name := range own.Names(next) {
		text, has := own[name]
		switch {
		case !has && last[name] == "" && hasOwnDefault && name != project.GrantFile:
			withheld = append(withheld, strings.TrimSuffix(path.Base(name), ".yaml"))
		case decoded(text) == last[name], !has && (name == project.GrantFile || name == project.DefaultFile):
			text = next[name]
		case name == project.GrantFile:
			o.Edits = draft.Diff(last[name], decoded(text))
			if text, err = o.merge(last[name], text, next[name], last[name] == first[name]); err != nil {
				return o, failf("nothing was changed, since your changes to %s cannot be kept: %v", p.Grant(), err).withHint("mend that file, or move it away to start afresh")
			}
		case has && next[name] != last[name] && next[name] != "" && next[name] != text:
			o.Warnings = append(o.Warnings, p.Path(name)+" is your own, and stays in place of the starter's")
		}
		if diff := draft.Diff(decoded(own[name]), decoded(text)); diff != "" {
			o.Changes[p.Path(name)] = diff
		} else {
			text = own[name]
		}
		if text != "" {
			o.plan.Grants[name] = text
		}
	}
	if withheld != nil {
		o.Warnings = append(o.Warnings, "these types of sub-agent keep the default grant that you edited, and get none of their own: "+strings.Join(withheld, ", "))
	}
	return o, nil
}

// decoded drops what an editor may add to a text: a byte order mark, or CRLF.
func decoded(text string) string {
	if plain, err := textfile.Decode([]byte(text)); err == nil {
		return string(plain)
	}
	return text
}

// merge brings the starter's changes into the owner's text. The first release's
// starter has too little in common with today's, so there it goes the other way.
func (o *offer) merge(last, own, next string, isFirst bool) (string, error) {
	changed, onto, outcome := next, own, "the starter also changes these, and yours stay: "
	if isFirst {
		changed, onto, outcome = own, next, "the new grant lacks your changes to these, so what you ruled out there may pass again: "
	}
	text, left, err := draft.Merge([]byte(last), []byte(changed), []byte(onto))
	if len(left) > 0 {
		o.Warnings = append(o.Warnings, outcome+strings.Join(left, ", "))
	}
	o.keepsText, o.dropsEdits = !isFirst, isFirst && len(left) > 0
	return string(text), err
}

func (a *app) printOffer(o offer, p *project.Project, own project.Grants) {
	show := func(heading, diff string) {
		a.printDiff(heading, diff)
		a.printf("\n")
	}
	var added [][]string
	for _, name := range own.Names(o.plan.Grants) {
		if _, had := own[name]; !had && name != project.GrantFile {
			comment, _, _ := strings.Cut(o.plan.Grants[name], ".")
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
	case changes && o.keepsText:
		a.printf("Your grant has changes of its own, and keeps them.\n")
	case changes && o.Edits != "":
		show("Your grant had been edited. These changes go into the new one, except where a warning says otherwise", o.Edits)
		a.printf("A command or folder that you had taken out is now asked about, where it was refused.\n")
	}
	if len(o.Changes) == 0 {
		a.printf("The starter changes none of the grants.\n")
	} else if len(own) > 0 {
		a.printf("Each file that changes is kept beside the new one, as NAME.old-N.\n")
	}
}
