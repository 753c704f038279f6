package cli

import (
	"context"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/setup/hookinit"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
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
			access, err := a.access()
			if err != nil {
				return err
			}
			p, err := project.At(host, access.Data)
			switch {
			case err != nil:
				return err
			case undo:
				return a.undoInit(cmd.Context(), p, access.Data)
			case starter:
				return a.takeStarter(cmd.Context(), p, access, dryRun, yes)
			}
			s, err := hookinit.Init(cmd.Context(), p, access)
			return a.reportSetUp(s, p, err)
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the hooks and stop the project's lead; its grants are kept")
	cmd.Flags().BoolVar(&starter, "starter", false, "take up today's starter, with new manifests and types of sub-agent, and keep your own changes")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --starter, only show what would change")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "with --starter, do not ask first")
	return cmd
}

func (a *app) takeStarter(ctx context.Context, p *project.Project, access local.Access, dryRun, yes bool) error {
	if above := project.Around(access.Data); above != nil && above[0].Dir != p.Dir {
		return failf("this folder is in the project at %s", above[0].Dir).withHint("run this there")
	}
	o, err := hookinit.NewOffer(ctx, p, dryRun)
	if err != nil {
		return err
	}
	if dryRun {
		return a.report(o, func() {
			a.printOffer(o, p)
			a.printf("Dry run: nothing was changed or started.\n")
		})
	}
	before := a.preface()
	before.printOffer(o, p)
	if yes && o.DropsEdits {
		return failf("nothing was changed, since --yes never drops a change of yours").withHint("run this on a terminal without --yes, or take those changes out of the grant first")
	}
	if err := a.consent(ctx, yes || len(o.Changes) == 0, "give --yes"); err != nil {
		return err
	}
	before.printf("\n")
	s, err := o.Take(ctx, access)
	if a.json {
		s.Warnings = append(s.Warnings, o.Warnings...)
	}
	return a.reportSetUp(s, p, err)
}

func (a *app) undoInit(ctx context.Context, p *project.Project, data string) error {
	hadLead, warnings, err := hookinit.Undo(ctx, p, data, func(stop api.StopRequest) error {
		_, err := ask(ctx, a, api.Revoke, stop)
		return err
	})
	if a.warn(warnings...); err != nil {
		return err
	}
	return a.report(map[string]string{"settings": p.Settings(), "grant": p.Grant()}, func() {
		a.printf("%s has no hooks of Mandat's now.\n", p.Settings())
		if hadLead {
			a.printf("The grants stay in %s.\nThe authority is left as it is, since other projects may use it.\n", p.Profile)
		}
	})
}

// access returns how init, and the hooks or hosts that it sets up, reach the authority.
func (a *app) access() (access local.Access, err error) {
	if access.Data, err = a.dataDir(); err != nil {
		return access, err
	}
	if access.Program, err = os.Executable(); err != nil {
		return access, err
	}
	// A package manager's link outlasts the versioned folder that it leads to.
	if listed, err := exec.LookPath("mandat"); err == nil && stat.IsSame(listed, access.Program) {
		access.Program = listed
	}
	access.Flags = a.trustFlags()
	access.Reach = func(ctx context.Context) (*local.Operator, error) { return a.reach(ctx, access.Data) }
	return access, nil
}

// reach starts the data folder's authority if need be, unless another's operator is named.
func (a *app) reach(ctx context.Context, data string) (o *local.Operator, err error) {
	if err := os.MkdirAll(data, 0o700); err != nil {
		return nil, err
	}
	o = &local.Operator{Warn: func(warning string) { a.warn(warning) }}
	if a.operatorIsNamed() {
		err = a.probeAuthority(ctx)
	} else {
		variables := []string{"MANDAT_SECRET"}
		a.serveCommand().Flags().VisitAll(func(flag *pflag.Flag) { variables = append(variables, variableOf(flag)) })
		o.Data = data
		o.PID, err = local.Ensure(ctx, data, variables, a.probeAuthority, o.Warn)
	}
	if err == nil {
		o.Client, err = a.operator()
	}
	return o, err
}

// probeAuthority starts nothing, since init may have other settings than the last start.
func (a *app) probeAuthority(ctx context.Context) error {
	own, err := a.operatorCredential()
	if err != nil {
		return err
	}
	c, err := a.client(own)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err = client.Call(ctx, c, api.Parties, api.PartyQuery{Kind: api.Operator})
	return err
}
