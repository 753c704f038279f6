// Package hookinit puts a coding agent's project under Mandat, and undoes it.
//
// Package project knows the files. This one takes the steps in their order, with the
// authority, and takes them back if one fails. An [Offer] brings a newer starter in.
package hookinit

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
)

// A Report says what init did. After a failure only its PID counts.
type Report struct {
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
	Learned []Learned `json:"Learned,omitzero"`
	// Kept are the copies of the files that a starter replaced.
	Kept []string `json:"kept,omitempty"`
	// NewStarter says that --starter has something to offer.
	NewStarter bool `json:"new_starter,omitzero"`
}

// Learned are the commands of one manifest.
type Learned struct {
	Manifest string   `json:"manifest"`
	Commands []string `json:"commands"`
}

func (s *Report) learn(starter project.Starter) {
	s.Learned, s.Warnings = []Learned{}, append(s.Warnings, starter.Warnings...)
	for _, found := range starter.Found {
		s.Learned = append(s.Learned, Learned{found.Manifest, found.Commands})
	}
}

// Init installs the hooks, and gives the lead the project's grant or else the starter.
func Init(ctx context.Context, p *project.Project, access local.Access) (Report, error) {
	own, starter, err := survey(p)
	if err != nil {
		return Report{}, err
	}
	plan, r := project.Complete(own, starter.Grants), newApplication(p, access)
	switch err = r.apply(ctx, plan, true); {
	case errors.Is(err, errOldAuthority) && len(own) == 0:
		return initUnderOldAuthority(ctx, p, access)
	case err != nil:
		return r.Report, err
	case plan.Starter != nil:
		r.learn(starter)
	}
	r.NewStarter = !p.HasTaken(starter)
	return r.Report, nil
}

// survey returns the grants that a project has, and those that it would get today.
func survey(p *project.Project) (own project.Grants, starter project.Starter, err error) {
	if err = p.CheckPlace(); err == nil {
		own, err = p.Grants()
	}
	if err == nil {
		starter, err = p.Starter()
	}
	return own, starter, err
}

// initUnderOldAuthority sets a project up as that authority's own init would.
func initUnderOldAuthority(ctx context.Context, p *project.Project, access local.Access) (Report, error) {
	first, err := p.FirstStarter()
	if err != nil {
		return Report{}, err
	}
	r := newApplication(p, access)
	if err := r.apply(ctx, project.Plan{Grants: first, Starter: first}, true); err != nil {
		return r.Report, err
	}
	r.NewStarter = true
	r.Warnings = append(r.Warnings, "the authority is of an older release, so the project has that release's starter, which denies much more; "+r.operator.HowToUpgrade())
	return r.Report, nil
}

// Regrant gives a project other grants, and leaves its hooks as they are.
func Regrant(ctx context.Context, p *project.Project, access local.Access, grants project.Grants) (Report, error) {
	r := newApplication(p, access)
	err := r.apply(ctx, project.Plan{Grants: grants}, false)
	return r.Report, err
}

// Undo removes the hooks, has the lead stopped and deletes its key, also if the stop fails. The grants stay.
func Undo(ctx context.Context, p *project.Project, data string, stop func(api.StopRequest) error) (hadLead bool, warnings []string, err error) {
	if err := p.Uninstall(ctx); err != nil {
		return false, nil, err
	}
	if file := mcpinit.Of(p, data); file != nil && file.Grant() == p.Grant() {
		warnings = append(warnings, "the project's MCP servers used this lead, and fail until: mandat init mcp .mcp.json")
	}
	switch lead, err := credential.Load(p.Credential()); {
	case errors.Is(err, fs.ErrNotExist):
		return false, warnings, nil
	case err == nil:
		if err := stop(api.StopRequest{Target: api.Target{Name: lead.Key.DID().String()}, Reason: "mandat init --undo"}); err != nil {
			warnings = append(warnings, "the lead's key is deleted, but it could not be stopped: "+err.Error())
		}
		session.Forget(p.Credential())
	}
	return true, warnings, os.Remove(p.Credential())
}
