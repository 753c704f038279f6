package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/sdk"
)

const (
	// runGrace is how long a stopped command has between SIGTERM and SIGKILL.
	runGrace = 2 * time.Second
	// endTimeout outlasts the default lease of a verifier that has died.
	endTimeout = 20 * time.Second

	// A shell's codes for a command that did not start.
	exitCannotRun = 126
	exitNotFound  = 127
)

func (a *app) runCommand() *cobra.Command {
	var f delegateFlags
	var named []string
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command as a sub-agent",
		Long: "Run a command as a sub-agent, with a new key in MANDAT_CREDENTIAL. It sees only basic\n" +
			"variables such as PATH and HOME, and those that --env names. Its delegation ends\n" +
			"when it exits. If the delegation ends first, so does the command, with exit code 3.",
		Example: "  mandat run --as lead.json --tier read --ttl 10m --env MODEL_API_KEY -- ./agent",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("COMMAND is missing")
			}
			return a.run(cmd.Context(), &f, named, args)
		},
	}
	f.addTo(cmd)
	cmd.Flags().StringArrayVar(&named, "env", nil, "pass on the variable `NAME`, or set NAME=VALUE (repeatable)")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *app) run(ctx context.Context, f *delegateFlags, named, args []string) error {
	command := exec.Command(args[0], args[1:]...) //nolint:gosec // running it is the job
	if command.Err != nil {
		return notStarted(command.Err)
	}
	env, err := a.childEnv(named)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mandat-run-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the key in it holds nothing by then
	p, err := f.parent(ctx, a)
	if err != nil {
		return err
	}
	child, err := p.Delegate(ctx, p.request)
	if err != nil {
		p.release(ctx)
		return err
	}
	// From here on, signals are the command's.
	signals, stopCatching := process.CatchSignals()
	defer a.endRun(ctx, p, child)
	defer stopCatching()

	path := filepath.Join(dir, "credential.json")
	if err := errors.Join(ctx.Err(), child.Save(path)); err != nil {
		return err
	}
	defer session.Forget(path)
	command.Env = append(env, "MANDAT_CREDENTIAL="+path) //nolint:gocritic // env is not used again
	command.Stdin, command.Stdout, command.Stderr = a.stdin, a.stdout, a.stderr
	tree, err := process.StartInForeground(command)
	if err != nil {
		return notStarted(err)
	}
	waiting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	over := make(chan error, 1)
	go func() { over <- child.Wait(waiting) }()
	code, err := tree.Oversee(signals, over, runGrace)
	if err != nil {
		ended := explain(err)
		ended.Message = "the command was ended: " + ended.Message
		return ended
	}
	return exitCode(code)
}

// childEnv keeps the settings that the command needs to reach the authority.
func (a *app) childEnv(named []string) ([]string, error) {
	env, err := process.CleanEnv(named...)
	if err != nil {
		return nil, usagef("--env: %v", err)
	}
	if a.allowHTTP {
		env = append(env, "MANDAT_ALLOW_HTTP=true")
	}
	if a.ca != "" {
		env = append(env, "MANDAT_CA="+absolute(a.ca))
	}
	return env, nil
}

// endRun ends the command's delegation, and a root that was taken for it.
func (a *app) endRun(ctx context.Context, p *parent, child *sdk.Agent) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	top := child
	if p.ownRoot {
		top = p.Agent
	}
	if err := top.End(ctx); err != nil {
		a.notef("warning: the delegation may last until its end time: %s\n", err)
	}
}

func notStarted(err error) error {
	p := failf("%v", err)
	if p.exit = exitCannotRun; errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		p.exit = exitNotFound
	}
	return p
}
