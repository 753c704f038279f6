package hookinit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

var errOldAuthority = errors.New("the authority is of an older release, and cannot read this grant")

// An application is a plan on its way to a project. It checks all that can be
// checked first, and takes back what it did if a later step fails.
type application struct {
	local.Access
	Report
	project  *project.Project
	operator *local.Operator
	ceiling  grant.Request
	// enrolled is the lead as the authority had it, if it did.
	enrolled *api.Party
	undo     project.Undo
}

func newApplication(p *project.Project, access local.Access) *application {
	return &application{Access: access, project: p, Report: Report{Credential: p.Credential(), Grant: p.Grant(), Settings: p.Settings()}}
}

func (r *application) apply(ctx context.Context, plan project.Plan, withHooks bool) error {
	err := r.check(ctx, plan)
	if err == nil {
		err = r.change(ctx, plan, withHooks)
	}
	if err == nil {
		return nil
	}
	if failure := r.undo.Run(); failure != nil {
		return fmt.Errorf("%w; and not all could be taken back: %v", err, failure) //nolint:errorlint // the first decides the exit code
	}
	return fmt.Errorf("nothing was applied: %w", err)
}

func (r *application) check(ctx context.Context, plan project.Plan) (err error) {
	if r.ceiling, r.Warnings, err = r.project.CheckGrants(ctx, plan.Grants); err != nil {
		return err
	}
	if r.operator, err = r.Reach(ctx); err != nil {
		return err
	}
	r.Authority, r.PID = r.operator.Issuer, r.operator.PID
	if err := r.findLead(ctx); err != nil {
		return err
	}
	trial := api.Enrolment{Kind: api.Lead, Name: r.project.Name, DID: did.NewKey().DID()}
	if trial.Grant, err = r.ceiling.MarshalJSON(); err != nil {
		return err
	}
	// This program has read the grant, so an authority that cannot is older.
	if _, err = client.Call(ctx, r.operator.Client, api.Apply, api.Roster{Parties: []api.Enrolment{trial}, DryRun: true}); api.InvalidDetails.Is(err) {
		return fmt.Errorf("%w (%v); %s", errOldAuthority, err, r.operator.HowToUpgrade()) //nolint:errorlint // its hint would mislead
	}
	return err
}

func (r *application) findLead(ctx context.Context) error {
	lead, err := r.operator.LoadLead(r.Credential)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	leads, err := r.operator.Parties(ctx, api.Lead)
	if i := slices.IndexFunc(leads, func(p api.Party) bool { return p.DID == lead.Key.DID() }); i >= 0 {
		if r.enrolled = &leads[i]; r.enrolled.Stopped {
			return hint.With(errors.New("the lead is stopped"), "run \"mandat resume %s\"; to remove the hooks, give init --undo", r.enrolled.Name)
		}
	}
	return err
}

// change comes to the lead last, since a new grant ends the running sub-agents.
func (r *application) change(ctx context.Context, plan project.Plan, withHooks bool) (err error) {
	p := r.project
	if r.Kept, err = p.Write(plan, &r.undo); err != nil {
		return err
	}
	if withHooks {
		for _, file := range p.HookFiles(ctx) {
			if err := r.undo.Remember(file); err != nil {
				return err
			}
		}
		if err := p.Install(ctx, p.Command(r.Program, r.Flags...)); err != nil {
			return err
		}
	}
	if err := r.rememberLead(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if r.Lead, r.Applied, err = r.give(ctx, r.ceiling); err != nil {
		return err
	}
	if r.Denial, err = p.Prove(ctx, r.Program, r.Flags...); err != nil || !withHooks {
		return err
	}
	r.Warnings = append(r.Warnings, p.Warnings(ctx, r.Program)...)
	if mcp := mcpinit.Of(p, r.Data); mcp != nil && mcp.Grant() != p.Grant() {
		r.Warnings = append(r.Warnings, "the hooks ask about the project's MCP servers, or deny them, until: mandat init mcp .mcp.json")
	}
	return nil
}

func (r *application) give(ctx context.Context, ceiling grant.Request) (lead string, applied bool, err error) {
	lead, applied, err = r.operator.EnrolLead(ctx, r.Credential, r.project.Name, ceiling)
	if mcp := mcpinit.Of(r.project, r.Data); err == nil && applied && mcp != nil && mcp.Grant() == r.Grant {
		err = r.operator.EndConnectRoots(ctx, lead)
	}
	return lead, applied, err
}

// rememberLead adds the step that gives the lead its grant back, or removes a new one.
func (r *application) rememberLead(ctx context.Context) error {
	if r.enrolled != nil {
		var before grant.Request
		r.undo = append(r.undo, func() (err error) {
			if r.Applied {
				_, _, err = r.give(ctx, before)
			}
			return err
		})
		return before.UnmarshalJSON(r.enrolled.Grant)
	}
	if stat.Exists(r.Credential) {
		return nil
	}
	err := r.undo.Remember(r.Credential)
	r.undo = append(r.undo, func() error {
		session.Forget(r.Credential)
		if r.Lead == "" || r.Applied { // then the name is another lead's
			return nil
		}
		_, err := client.Call(ctx, r.operator.Client, api.Remove, api.PartyName{Kind: api.Lead, Name: r.Lead})
		if api.NotFound.Is(err) {
			return nil
		}
		return err
	})
	return err
}
