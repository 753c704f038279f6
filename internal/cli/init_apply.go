package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

var errOldAuthority = errors.New("the authority is of an older release, and cannot read this grant")

// An application is a plan on its way to a project. It checks all that can be
// checked first, and takes back what it did if a later step fails.
type application struct {
	*app
	setUp
	project  *project.Project
	program  string
	flags    []string
	operator *client.Client
	ceiling  grant.Request
	// enrolled is the lead as the authority had it, if it did.
	enrolled *api.Party
	undo     project.Undo
}

func (a *app) applyPlan(ctx context.Context, p *project.Project, plan project.Plan, withHooks bool) (setUp, error) {
	r := &application{app: a, project: p, setUp: setUp{Credential: p.Credential(), Grant: p.Grant(), Settings: p.Settings()}}
	err := r.check(ctx, plan)
	if err == nil {
		err = r.change(ctx, plan, withHooks)
	}
	if err == nil {
		return r.setUp, nil
	}
	if r.PID != 0 {
		a.notef(startedAuthority, r.PID)
	}
	if failure := r.undo.Run(); failure != nil {
		return setUp{}, fmt.Errorf("%w; and not all could be taken back: %v", err, failure) //nolint:errorlint // the first decides the exit code
	}
	return setUp{}, fmt.Errorf("nothing was applied: %w", err)
}

func (r *application) check(ctx context.Context, plan project.Plan) (err error) {
	if r.ceiling, r.Warnings, err = r.project.CheckGrants(ctx, plan.Grants); err != nil {
		return err
	}
	if r.program, r.flags, err = r.hookInvocation(); err != nil {
		return err
	}
	data, _ := r.dataDir() // the project's profile is there
	if err := os.MkdirAll(data, 0o700); err != nil {
		return err
	}
	if r.PID, err = r.ensureAuthority(ctx); err != nil {
		return err
	}
	if r.operator, err = r.app.operator(); err != nil {
		return err
	}
	r.Authority = r.operator.Issuer
	if err := r.findLead(ctx); err != nil {
		return err
	}
	trial := api.Enrolment{Kind: api.Lead, Name: r.project.Name, DID: did.NewKey().DID()}
	if trial.Grant, err = r.ceiling.MarshalJSON(); err != nil {
		return err
	}
	// This program has read the grant, so an authority that cannot is older.
	if _, err = client.Call(ctx, r.operator, api.Apply, api.Roster{Parties: []api.Enrolment{trial}, DryRun: true}); api.InvalidDetails.Is(err) {
		return fmt.Errorf("%w (%v); %s", errOldAuthority, err, r.howToUpgradeAuthority()) //nolint:errorlint // its hint would mislead
	}
	return err
}

func (a *app) howToUpgradeAuthority() string {
	data, _ := a.dataDir() // the project's profile is there
	b, found := backgroundAuthority(data)
	if a.operatorIsNamed() || !found || stat.Exists(b.Off()) {
		return "restart the authority with this program, and try again"
	}
	return "end the process \"mandat serve --data " + b.Dir + "\", or reboot, and init will start this release's"
}

func (r *application) findLead(ctx context.Context) error {
	lead, err := loadLead(r.Credential, r.Authority)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	leads, err := r.parties(ctx, api.Lead)
	if i := slices.IndexFunc(leads, func(p api.Party) bool { return p.DID == lead.Key.DID() }); i >= 0 {
		if r.enrolled = &leads[i]; r.enrolled.Stopped {
			return failf("the lead is stopped").withHint("run \"mandat resume %s\"; to remove the hooks, give init --undo", r.enrolled.Name)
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
		if err := p.Install(ctx, p.Command(r.program, r.flags...)); err != nil {
			return err
		}
	}
	if err := r.rememberLead(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if r.Lead, r.Applied, err = r.give(ctx, r.ceiling); err != nil {
		return err
	}
	if r.Denial, err = p.Prove(ctx, r.program, r.flags...); err != nil || !withHooks {
		return err
	}
	r.Warnings = append(r.Warnings, p.Warnings(ctx, r.program)...)
	if mcp := r.mcpFileOf(p); mcp != nil && mcp.Grant() != p.Grant() {
		r.Warnings = append(r.Warnings, "the hooks ask about the project's MCP servers, or deny them, until: mandat init mcp .mcp.json")
	}
	return nil
}

func (r *application) give(ctx context.Context, ceiling grant.Request) (lead string, applied bool, err error) {
	lead, applied, err = r.enrolLead(ctx, r.operator, r.Credential, r.project.Name, ceiling)
	if mcp := r.mcpFileOf(r.project); err == nil && applied && mcp != nil && mcp.Grant() == r.Grant {
		err = r.endConnectRoots(ctx, lead)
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
		r.forgetSessions(r.Credential)
		if r.Lead == "" || r.Applied { // then the name is another lead's
			return nil
		}
		_, err := client.Call(ctx, r.operator, api.Remove, api.PartyName{Kind: api.Lead, Name: r.Lead})
		if api.NotFound.Is(err) {
			return nil
		}
		return err
	})
	return err
}

func loadLead(path, issuer string) (credential.Credential, error) {
	lead, err := credential.Load(path)
	if err == nil && lead.Issuer != issuer {
		err = failf("this project belongs to the authority at %s", lead.Issuer).withHint("to move it, first run init with --undo")
	}
	return lead, err
}

// enrolLead makes sure that the lead whose credential is at path exists, and has the grant.
func (a *app) enrolLead(ctx context.Context, operator *client.Client, path, name string, ceiling grant.Request) (enrolled string, applied bool, err error) {
	lead, err := loadLead(path, operator.Issuer)
	if errors.Is(err, fs.ErrNotExist) {
		lead = credential.Credential{Issuer: operator.Issuer, Key: did.NewKey()}
		err = lead.Save(path)
	}
	if err != nil {
		return "", false, err
	}
	id := lead.Key.DID().String()
	e := api.Enrolment{Kind: api.Lead, Name: name + "-" + strings.ToLower(id[len(id)-4:]), DID: lead.Key.DID()}
	if e.Grant, err = ceiling.MarshalJSON(); err != nil {
		return "", false, err
	}
	if _, err = client.Call(ctx, operator, api.Enrol, e); !api.Conflict.Is(err) {
		return e.Name, false, err
	}
	// Ended by their holder rather than by the new grant, sessions can go on.
	sessions, err := a.sessions(lead)
	if err != nil {
		return "", false, err
	}
	if err := sessions.EndAll(ctx); err != nil {
		a.notef("warning: a session keeps its old grant, or is stopped: %s\n", err)
	}
	return e.Name, true, a.regrant(ctx, e)
}
