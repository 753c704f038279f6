package cli

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// upstreamFlags say how a server is reached, and what its tools are.
type upstreamFlags struct {
	gateway.Upstream
	toolsFile                                  string
	secretFiles, secretHeaders, headers, named []string

	tools   toolsfile.File
	secrets map[string]string // by path
	wasRead bool
}

func (f *upstreamFlags) addTo(cmd *cobra.Command, noun, toolsUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.MCP, "mcp", "", "the MCP server's Streamable HTTP endpoint, at `URL`")
	flags.StringArrayVar(&f.named, "env", nil, "give the command the variable `NAME`, or NAME=VALUE (repeatable)")
	flags.StringVar(&f.toolsFile, "tools", "", toolsUsage)
	flags.StringArrayVar(&f.secretFiles, "upstream-secret-file", nil, "send the "+noun+" the secret in `FILE` (repeatable)")
	flags.StringArrayVar(&f.secretHeaders, "upstream-secret-header", nil, "the header for each secret in turn, by `NAME` (default: Authorization)")
	flags.StringArrayVar(&f.headers, "upstream-header", nil, "send the "+noun+" a `HEADER` that is no secret, as \"NAME: VALUE\" (repeatable)")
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
	case mcpwire.CheckURL(f.MCP) != nil:
		return up, tools, usagef("--mcp: %v", mcpwire.CheckURL(f.MCP))
	case !configfile.IsPlainURL(f.MCP):
		return up, tools, usagef("--mcp must start with http:// or https://, and name a host and no user")
	}
	up.Transport, err = a.transport()
	return up, tools, err
}

// readFiles keeps what came from a pipe the first time.
func (f *upstreamFlags) readFiles(ctx context.Context, a *app) (err error) {
	wanted := func(path string) bool { return !f.wasRead || !watch.ReadsOnce(path) }
	if f.toolsFile != "" && wanted(f.toolsFile) {
		tools, err := toolsfile.Load(f.toolsFile)
		if err != nil {
			return err
		}
		f.tools = tools
	}
	if f.secrets == nil {
		f.secrets = map[string]string{}
	}
	files := f.fileOfHeader()
	if !f.wasRead && len(files) < len(f.secretFiles) {
		a.notef("only the last --upstream-secret-file for a header counts: to send several, give each an --upstream-secret-header of its own\n")
	}
	var secret httpguard.Secret
	for _, header := range slices.Sorted(maps.Keys(files)) {
		path := files[header]
		if path == "" {
			return usagef("--upstream-secret-file is empty")
		}
		if wanted(path) {
			if f.secrets[path], err = a.readText(ctx, path); err != nil {
				return fmt.Errorf("--upstream-secret-file: %w", err)
			}
		}
		if secret, err = secret.WithToken(header, f.secrets[path]); err != nil {
			return err
		}
	}
	for _, header := range f.headers {
		name, value, _ := strings.Cut(header, ":")
		if secret, err = secret.With(name, strings.TrimSpace(value)); err != nil {
			return usagef("--upstream-header: %v", err).withHint(`write it as "X-Tenant: acme"`)
		}
	}
	f.Secret, f.wasRead = secret, true
	return nil
}

// fileOfHeader pairs the secrets with their headers in turn. Where their numbers
// differ the last of each counts, as with any flag that is given twice.
func (f *upstreamFlags) fileOfHeader() map[string]string {
	files := map[string]string{}
	for i, path := range f.secretFiles {
		header := "Authorization"
		if n := len(f.secretHeaders); n == len(f.secretFiles) {
			header = f.secretHeaders[i]
		} else if n > 0 {
			header = f.secretHeaders[n-1]
		}
		files[http.CanonicalHeaderKey(header)] = path
	}
	return files
}

// sendsHeaders reports whether a flag is set that only a server at a URL can use.
func (f *upstreamFlags) sendsHeaders() bool { return len(f.secretFiles)+len(f.headers) > 0 }

// commandEnv returns the environment of a server that the flags let run.
func (f *upstreamFlags) commandEnv(program string) ([]string, error) {
	switch {
	case len(f.headers) > 0:
		return nil, usagef("--upstream-header is for a URL").withHint("give a command its settings with --env NAME=VALUE")
	case len(f.secretFiles) > 0:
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
