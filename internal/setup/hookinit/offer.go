package hookinit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/text/textfile"
)

// An Offer is what taking up today's starter would change.
type Offer struct {
	DryRun bool `json:"dry_run,omitzero"`
	// Edits is the difference between the last starter and the owner's grant.
	Edits string `json:"edits,omitzero"`
	// Changes has a difference for each file.
	Changes  map[string]string `json:"changes"`
	Warnings []string          `json:"warnings"`

	// Own are the project's grants, and Grants those that it would get.
	Own    project.Grants `json:"-"`
	Grants project.Grants `json:"-"`
	// KeepsText says that the new grant is the owner's text, with the starter's changes.
	KeepsText bool `json:"-"`
	// DropsEdits says that it lacks a change of the owner's, which may be a restriction.
	DropsEdits bool `json:"-"`

	project *project.Project
	starter project.Starter
}

// NewOffer changes nothing. For a dry run, its warnings include those that [Offer.Take] would give.
func NewOffer(ctx context.Context, p *project.Project, dryRun bool) (o *Offer, err error) {
	o = &Offer{DryRun: dryRun, Changes: map[string]string{}, Grants: project.Grants{}, project: p}
	if o.Own, o.starter, err = survey(p); err != nil {
		return nil, err
	}
	if err := o.choose(); err != nil {
		return nil, err
	}
	_, warnings, err := p.CheckGrants(ctx, o.Grants)
	if err != nil {
		return nil, errors.New("nothing was applied; with the starter and your changes, " + err.Error()) // a failure, even if a grant refused
	}
	if dryRun {
		o.Warnings = slices.Concat(o.Warnings, warnings, o.starter.Warnings)
	}
	return o, nil
}

// Take applies the offer, unless the grants have changed since it was made.
func (o *Offer) Take(ctx context.Context, access local.Access) (Report, error) {
	if now, err := o.project.Grants(); err != nil || !maps.Equal(now, o.Own) {
		return Report{}, errors.New("the grants have just been changed, by you or by another run; run this again")
	}
	r := newApplication(o.project, access)
	err := r.apply(ctx, project.Plan{Grants: o.Grants, Starter: o.starter.Grants}, true)
	r.learn(o.starter)
	return r.Report, err
}

// choose decides for each file between the owner's text and the starter's.
func (o *Offer) choose() error {
	p, own, next := o.project, o.Own, o.starter.Grants
	last, err := p.LastStarter()
	if err != nil {
		return err
	}
	first, err := p.FirstStarter()
	if err != nil {
		return err
	}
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
				return hint.With(fmt.Errorf("nothing was changed, since your changes to %s cannot be kept: %s", p.Grant(), err.Error()), "mend that file, or move it away to start afresh")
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
			o.Grants[name] = text
		}
	}
	if withheld != nil {
		o.Warnings = append(o.Warnings, "these types of sub-agent keep the default grant that you edited, and get none of their own: "+strings.Join(withheld, ", "))
	}
	return nil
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
func (o *Offer) merge(last, own, next string, isFirst bool) (string, error) {
	changed, onto, outcome := next, own, "the starter also changes these, and yours stay: "
	if isFirst {
		changed, onto, outcome = own, next, "the new grant lacks your changes to these, so what you ruled out there may pass again: "
	}
	text, left, err := draft.Merge([]byte(last), []byte(changed), []byte(onto))
	if len(left) > 0 {
		o.Warnings = append(o.Warnings, outcome+strings.Join(left, ", "))
	}
	o.KeepsText, o.DropsEdits = !isFirst, isFirst && len(left) > 0
	return string(text), err
}
