package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/wire/credential"
)

func (a *app) hookCommand() *cobra.Command {
	return group("hook", "Answer a coding agent's hook", a.hostHookCommand(hook.ClaudeCode), a.hostHookCommand(hook.Cursor))
}

func (a *app) hostHookCommand(host hook.Host) *cobra.Command {
	config := hook.Config{Host: host}
	var noJournal bool
	config.Open = func() (*session.Store, error) {
		path, err := a.credentialPath()
		if err != nil && config.Profile == "" {
			return nil, errors.New("there is no credential: give --as FILE, or set MANDAT_CREDENTIAL")
		} else if err != nil {
			path = filepath.Join(config.Profile, hook.CredentialFile)
		}
		own, err := credential.Load(path)
		if errors.Is(err, credential.ErrWorkload) { // each call is a process, and would have another key
			return nil, fmt.Errorf(`%w: start the coding agent with "mandat run", and give its hook no --as`, err)
		} else if err != nil {
			return nil, err
		}
		c, err := a.client(own)
		if err != nil {
			return nil, err
		}
		if data := a.dataAbove(config.Profile); data != "" {
			local.Site{Data: data, Issuer: own.Issuer}.ReviveFor(c)
		}
		return session.Open(own, c)
	}
	answer := func(cmd *cobra.Command, invalid error) error {
		if config.Invalid = invalid; noJournal {
			config.Journal = ""
		} else if config.Journal == "" {
			config.Journal = project.HookJournal(config.Profile)
		}
		debug.SetGCPercent(400) // the usual call then ends before the first collection
		return exitCode(hook.Run(cmd.Context(), config, a.stdin, a.stdout, a.stderr))
	}
	cmd := &cobra.Command{
		Use:   host.Name,
		Short: "Decide the tool call on standard input",
		Long: "Decide the tool call on standard input, as the tool host/TOOL. Exit code 2 denies\n" +
			"it, as after any failure. \"mandat init\" installs this command.",
		// A usage error's exit code would send a finished sub-agent back to work.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: func(cmd *cobra.Command, args []string) error {
			return answer(cmd, cmp.Or(a.start(cmd, args), exactly()(cmd, args)))
		},
	}
	cmd.SetFlagErrorFunc(answer)
	cmd.Flags().StringVar(&config.Profile, "profile", "", "take the sub-agents' grants, and by default the credential, from `DIR`")
	cmd.Flags().Var((*span)(&config.Wait), "wait", "wait up to `DURATION` for an approval; keep it below the host's time-out")
	cmd.Flags().StringVar(&config.Journal, "journal", "", "keep the calls in `FILE` (default: in the profile, or beside the sessions)")
	cmd.Flags().BoolVar(&noJournal, "no-journal", false, "keep no journal")
	return cmd
}

// sessions returns what hooks have stored for a credential.
func (a *app) sessions(own credential.Credential) (*session.Store, error) {
	c, err := a.client(own)
	if err != nil {
		return nil, err
	}
	return session.Open(own, c)
}
