package cli

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/sys/process"
)

// upstreamFlags say how a server is reached, and what its tools are.
type upstreamFlags struct {
	gateway.Upstream
	toolsFile, secretFile, secretHeader string
	named                               []string

	tools   toolsfile.File
	wasRead bool
}

func (f *upstreamFlags) addTo(cmd *cobra.Command, noun, toolsUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.MCP, "mcp", "", "the MCP server's Streamable HTTP endpoint, at `URL`")
	flags.StringArrayVar(&f.named, "env", nil, "give the command the variable `NAME`, or NAME=VALUE (repeatable)")
	flags.StringVar(&f.toolsFile, "tools", "", toolsUsage)
	flags.StringVar(&f.secretFile, "upstream-secret-file", "", "send the "+noun+" the secret in `FILE`")
	flags.StringVar(&f.secretHeader, "upstream-secret-header", "Authorization", "the header for that secret, by `NAME`")
}

// read loads the files that the flags name. command is what follows "--".
func (f *upstreamFlags) read(ctx context.Context, a *app, command []string) (up gateway.Upstream, tools toolsfile.File, err error) {
	if err := f.readFiles(ctx, a); err != nil {
		return up, tools, err
	}
	up, tools = f.Upstream, f.tools
	switch {
	case f.HTTP != "":
	case (f.MCP == "") == (len(command) == 0):
		return up, tools, usagef("give exactly one server: --mcp URL | -- COMMAND…")
	case f.MCP == "":
		up.Command, up.Stderr = command, a.stderr
		up.Env, err = f.commandEnv(command[0])
		return up, tools, err
	case len(f.named) > 0:
		return up, tools, usagef("--env is for a command, not for --mcp")
	case !isPlainURL(f.MCP):
		return up, tools, usagef("--mcp must start with http:// or https://, and name a host and no user")
	}
	up.Transport, err = a.transport()
	return up, tools, err
}

// readFiles keeps what came from a pipe the first time.
func (f *upstreamFlags) readFiles(ctx context.Context, a *app) error {
	wanted := func(path string) bool { return path != "" && (!f.wasRead || !readsOnce(path)) }
	if wanted(f.toolsFile) {
		tools, err := toolsfile.Load(f.toolsFile)
		if err != nil {
			return err
		}
		f.tools = tools
	}
	if wanted(f.secretFile) {
		text, err := a.readText(ctx, f.secretFile)
		if err != nil {
			return fmt.Errorf("--upstream-secret-file: %w", err)
		}
		secret, err := httpguard.NewSecret(f.secretHeader, text)
		if err != nil {
			return err
		}
		f.Secret = secret
	}
	f.wasRead = true
	return nil
}

func isPlainURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && u.User == nil && (u.Scheme == "http" || u.Scheme == "https")
}

// commandEnv returns the environment of a server that the flags let run.
func (f *upstreamFlags) commandEnv(program string) ([]string, error) {
	switch {
	case f.secretFile != "":
		return nil, usagef("--upstream-secret-file is for a URL").withHint("give a command its secret with --env NAME")
	case f.MaxProcesses < 1:
		return nil, usagef("--max-processes must be at least 1")
	}
	env, err := process.CleanEnv(f.named...)
	if err != nil {
		return nil, usagef("--env: %v", err)
	}
	if _, err := exec.LookPath(program); err != nil {
		return nil, failf("cannot run the server: %v", err).withHint("give the program and each argument as separate words after --")
	}
	return env, nil
}
