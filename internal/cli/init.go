package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
)

func (a *app) initCommand() *cobra.Command {
	return group("init", "Put a coding agent, or a host's MCP servers, under a grant",
		a.hostInitCommand(project.ClaudeCode), a.hostInitCommand(project.Cursor), a.mcpInitCommand())
}

func (a *app) hostInitCommand(host project.Host) *cobra.Command {
	var undo, starter, dryRun, yes bool
	cmd := &cobra.Command{
		Use:   host.Name,
		Short: "Install the hooks in the working folder's settings",
		Long: "Start the local authority, enrol a lead with a starter grant, install the hooks and\n" +
			"prove one denial. Run it again to apply an edited grant.",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if starter && undo || !starter && (dryRun || yes) {
				return usagef("--dry-run and --yes go with --starter, and --undo does not")
			}
			data, err := a.dataDir()
			if err != nil {
				return err
			}
			p, err := project.At(host, data)
			if err != nil {
				return err
			}
			if undo {
				return a.undoInit(cmd.Context(), p)
			}
			if starter {
				if above := project.Around(data); above != nil && above[0].Dir != p.Dir {
					return failf("this folder is in the project at %s", above[0].Dir).withHint("run this there")
				}
				return a.takeStarter(cmd.Context(), p, dryRun, yes)
			}
			return a.initProject(cmd.Context(), p)
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the hooks and stop the project's lead; its grants are kept")
	cmd.Flags().BoolVar(&starter, "starter", false, "take up today's starter, with new manifests and types of sub-agent, and keep your own changes")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --starter, only show what would change")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "with --starter, do not ask first")
	return cmd
}

func (a *app) initProject(ctx context.Context, p *project.Project) error {
	own, starter, err := survey(p)
	if err != nil {
		return err
	}
	plan := project.Complete(own, starter.Grants)
	s, err := a.applyPlan(ctx, p, plan, true)
	if errors.Is(err, errOldAuthority) && len(own) == 0 {
		return a.initUnderOldAuthority(ctx, p)
	} else if err != nil {
		return err
	}
	if plan.Starter != nil {
		s.learn(starter)
	}
	s.NewStarter = !p.HasTaken(starter)
	return a.reportSetUp(s, p)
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
func (a *app) initUnderOldAuthority(ctx context.Context, p *project.Project) error {
	first, err := p.FirstStarter()
	if err != nil {
		return err
	}
	s, err := a.applyPlan(ctx, p, project.Plan{Grants: first, Starter: first}, true)
	if err != nil {
		return err
	}
	s.NewStarter = true
	s.Warnings = append(s.Warnings, "the authority is of an older release, so the project has that release's starter, which denies much more; "+a.howToUpgradeAuthority())
	return a.reportSetUp(s, p)
}

// hookInvocation returns this program's path, and the flags that a hook needs to
// reach the authority.
func (a *app) hookInvocation() (program string, flags []string, err error) {
	if program, err = os.Executable(); err != nil {
		return "", nil, err
	}
	// A package manager's link outlasts the versioned folder that it leads to.
	if listed, err := exec.LookPath("mandat"); err == nil && stat.IsSame(listed, program) {
		program = listed
	}
	if a.allowHTTP {
		flags = append(flags, "--allow-http")
	}
	if a.ca == "" {
		return program, flags, nil
	}
	ca, err := filepath.Abs(a.ca)
	return program, append(flags, "--ca", ca), err
}

func (a *app) undoInit(ctx context.Context, p *project.Project) error {
	if err := p.Uninstall(ctx); err != nil {
		return err
	}
	lead, err := credential.Load(p.Credential())
	known := !errors.Is(err, fs.ErrNotExist)
	if err == nil {
		stop := api.StopRequest{Target: api.Target{Name: lead.Key.DID().String()}, Reason: "mandat init --undo"}
		if _, err := ask(ctx, a, api.Revoke, stop); err != nil {
			a.notef("warning: the lead's key is deleted, but it could not be stopped: %s\n", err)
		}
		a.forgetSessions(p.Credential())
	}
	if known {
		if err := os.Remove(p.Credential()); err != nil {
			return err
		}
	}
	if file := a.mcpFileOf(p); file != nil && file.Grant() == p.Grant() {
		a.notef("warning: the project's MCP servers used this lead, and fail until: mandat init mcp .mcp.json\n")
	}
	return a.report(map[string]string{"settings": p.Settings(), "grant": p.Grant()}, func() {
		a.printf("%s has no hooks of Mandat's now.\n", p.Settings())
		if known {
			a.printf("The grants stay in %s.\nThe authority is left as it is, since other projects may use it.\n", p.Profile)
		}
	})
}
