package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/draft/openapi"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

const (
	// listTimeout has room for a server that npx or uvx must first download.
	listTimeout = 5 * time.Minute
	slowServer  = 10 * time.Second
)

// schemaFlags say where a draft of a grant or a tools file learns of a server's tools.
type schemaFlags struct {
	openapi, basePath string
	upstream          upstreamFlags
	// command is what follows "--".
	command []string
	timeout span
}

func (f *schemaFlags) addTo(cmd *cobra.Command, toolsUsage string) {
	f.upstream.MaxProcesses, f.timeout = 1, span(listTimeout)
	flags := cmd.Flags()
	flags.StringVar(&f.openapi, "openapi", "", "draft from the OpenAPI description in `FILE`")
	flags.StringVar(&f.basePath, "base-path", "", "what stands before the description's paths at the gateway, as a `PATH` (default: its first server's)")
	flags.Var(&f.timeout, "timeout", "give an MCP server this `DURATION` to start and list its tools")
	f.upstream.addTo(cmd, "server", toolsUsage)
}

// sources counts those that were given.
func (f *schemaFlags) sources(others ...string) (n int) {
	for _, source := range append(others, f.openapi, f.upstream.MCP, strings.Join(f.command, " ")) {
		if source != "" {
			n++
		}
	}
	return n
}

func (f *schemaFlags) check() error {
	switch {
	case f.timeout == 0:
		return usagef("--timeout must be more than zero")
	case f.basePath != "" && (f.openapi == "" || f.basePath[0] != '/'):
		return usagef("--base-path is for --openapi, and starts with a slash")
	case strings.Contains(f.openapi, "://"): // a failed open would repeat a password in it
		return usagef("--openapi takes a file, and fetches nothing").withHint("download it first, or pipe it to --openapi -")
	case f.openapi != "" && (len(f.upstream.named) > 0 || f.upstream.sendsHeaders()):
		return usagef("--env and --upstream-secret-file are for an MCP server")
	}
	return nil
}

// draftFromSchemas drafts from --openapi, --mcp or a command.
func (a *app) draftFromSchemas(ctx context.Context, f *draftFlags) (draft.Draft, error) {
	if !draft.CanNameVerifier(f.name) {
		return draft.Draft{}, usagef("--name %.80q is not a verifier's name", f.name).withHint("give the name under which it is enrolled, such as tickets")
	}
	source, fewer := a.listMCP, "leave out tools with --tier, or draft from a journal with --calls"
	if f.openapi != "" {
		source, fewer = a.readOpenAPI, "name the routes that you need in a tools file and give it with --tools, or try --tier read"
	}
	catalog, err := source(ctx, &f.schemaFlags)
	if err != nil {
		return draft.Draft{}, err
	}
	d, err := draft.FromSchemas(f.name, catalog, f.tier)
	if errors.Is(err, draft.ErrTooLarge) {
		err = failf("%v", err).withHint("%s", fewer)
	}
	return d, err
}

func (a *app) readOpenAPI(ctx context.Context, f *schemaFlags) (draft.Catalog, error) {
	return fromOpenAPI(ctx, a, f, openapi.Read)
}

// fromOpenAPI gives read the files of --openapi and --tools.
func fromOpenAPI[T any](ctx context.Context, a *app, f *schemaFlags, read func([]byte, string, toolsfile.File) (T, error)) (result T, err error) {
	if err := f.upstream.readFiles(ctx, a); err != nil {
		return result, err
	}
	description, err := a.readFile(ctx, f.openapi, openapi.MaxBytes)
	if err != nil {
		return result, fmt.Errorf("read the description: %w", err)
	}
	if result, err = read(description, f.basePath, f.upstream.tools); err != nil {
		return result, fmt.Errorf("%s: %w", fileName(f.openapi), err)
	}
	return result, nil
}

// askServer gives ask the MCP server and the tools file of the flags, and --timeout to finish.
func (a *app) askServer(ctx context.Context, f *schemaFlags, ask func(context.Context, gateway.Upstream, toolsfile.File) error) error {
	upstream, file, err := f.upstream.read(ctx, a, f.command)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(f.timeout))
	defer cancel()
	slow := time.AfterFunc(min(slowServer, time.Duration(f.timeout)/2), func() {
		a.notef("note: the server has not listed its tools yet; waiting up to %s (--timeout)\n", f.timeout.String())
	})
	defer slow.Stop()
	if err = ask(ctx, upstream, file); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failf("the server did not list its tools within %s", f.timeout.String()).withHint("if it is slow to start, raise --timeout")
	}
	return err
}

func (a *app) listMCP(ctx context.Context, f *schemaFlags) (draft.Catalog, error) {
	catalog := draft.Catalog{Source: "an MCP server's schemas"}
	err := a.askServer(ctx, f, func(ctx context.Context, up gateway.Upstream, file toolsfile.File) error {
		tools, notes, err := gateway.ListTools(ctx, up, file)
		catalog.Notes = notes
		for _, tool := range tools {
			catalog.Tools = append(catalog.Tools, draft.Listing{
				Name: tool.Name, Description: tool.Description, Tier: tool.Tier, Scope: tool.Scope, Schema: tool.Schema,
			})
		}
		return err
	})
	return catalog, err
}
