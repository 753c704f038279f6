package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

func (a *app) initCommand() *cobra.Command {
	return group("init", "Put a coding agent, or a host's MCP servers, under a grant",
		a.hostInitCommand(project.ClaudeCode), a.hostInitCommand(project.Cursor), a.mcpInitCommand())
}

func (a *app) hostInitCommand(host project.Host) *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:   host.Name,
		Short: "Install the hooks in the working folder's settings",
		Long: "Start the local authority, enrol a lead with a starter grant, install the hooks and\n" +
			"prove one denial. Run it again to apply an edited grant, and after a reboot.",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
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
			return a.initProject(cmd.Context(), p)
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the hooks and stop the project's lead; its grants are kept")
	return cmd
}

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
}

func (a *app) initProject(ctx context.Context, p *project.Project) error {
	ceiling, err := p.Prepare()
	if err != nil {
		return err
	}
	program, flags, err := a.hookInvocation()
	if err != nil {
		return err
	}
	pid, err := a.ensureAuthority(ctx, program)
	if err != nil {
		return err
	}
	operator, err := a.operator()
	if err != nil {
		return err
	}
	s := setUp{Authority: operator.Issuer, PID: pid, Credential: p.Credential(), Grant: p.Grant(), Settings: p.Settings()}
	if s.Lead, s.Applied, err = a.enrolLead(ctx, operator, p.Credential(), p.Name, ceiling); err != nil {
		return err
	}
	mcp := a.mcpFileOf(p)
	if s.Applied && mcp != nil && mcp.Grant() == p.Grant() {
		if err := a.endConnectRoots(ctx, s.Lead); err != nil {
			return err
		}
	}
	if err := p.Install(ctx, p.Command(program, flags...)); err != nil {
		return err
	}
	if s.Denial, err = p.Prove(ctx, program, flags...); err != nil {
		return failf("the hooks are installed, but %v", err).withHint("after \"mandat revoke\", run \"mandat resume %s\"; to remove the hooks, give --undo", s.Lead)
	}
	s.Warnings = p.Warnings(ctx, program)
	if mcp != nil && mcp.Grant() != p.Grant() {
		s.Warnings = append(s.Warnings, "the hooks deny the project's MCP servers until: mandat init mcp .mcp.json")
	}
	return a.report(s, func() { a.printSetUp(s, p.Host.Name) })
}

func (a *app) printSetUp(s setUp, host string) {
	a.printf("%s is under Mandat in this folder, from its next start.\n", host)
	a.table([][]string{{"  authority", s.Authority}, {"  lead", s.Lead}, {"  grant", s.Grant}, {"  hooks", s.Settings}})
	if s.PID != 0 {
		a.printf("Started the authority in the background, as process %d.\n", s.PID)
	}
	if s.Applied {
		a.printf("Applied the edited grant. Open sessions get it with their next call.\n")
	}
	a.printf("\nAsked to read its own key, the agent hears:\n  %s\n\n", s.Denial)
	a.table([][]string{
		{"To change what it may do", "edit the grant, then: mandat init " + host},
		{"To stop it at once", "mandat revoke " + s.Lead},
		{"After a reboot", "every call is denied until: mandat init " + host},
		{"To undo this", "mandat init " + host + " --undo"},
	})
	a.printf("A hook is not a sandbox: a command that the grant allows runs with your rights.\n")
	for _, warning := range s.Warnings {
		a.notef("warning: %s\n", warning)
	}
}

// hookInvocation returns this program's path, and the flags that a hook needs to
// reach the authority.
func (a *app) hookInvocation() (program string, flags []string, err error) {
	if program, err = os.Executable(); err != nil {
		return "", nil, err
	}
	// A package manager's link outlasts the versioned folder that it leads to.
	if listed, err := exec.LookPath("mandat"); err == nil && isSameFile(listed, program) {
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

func isSameFile(one, other string) bool {
	x, errX := os.Stat(one)
	y, errY := os.Stat(other)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

// enrolLead makes sure that the lead whose credential is at path exists, and has the grant.
func (a *app) enrolLead(ctx context.Context, operator *client.Client, path, name string, ceiling grant.Request) (enrolled string, applied bool, err error) {
	lead, err := credential.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		lead = credential.Credential{Issuer: operator.Issuer, Key: did.NewKey()}
		err = lead.Save(path)
	}
	if err != nil {
		return "", false, err
	}
	if lead.Issuer != operator.Issuer {
		return "", false, failf("this project belongs to the authority at %s", lead.Issuer).withHint("to move it, first run init with --undo")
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
