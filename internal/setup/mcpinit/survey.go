package mcpinit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/terminal"
)

const (
	// startTime allows for a server that downloads itself.
	startTime = 3 * time.Minute
	atOnce    = 8
)

// survey asks each server for its tools. A new one that does not answer is left as it is.
func (s *Setup) survey(ctx context.Context, config configfile.File) error {
	servers := s.guarded()
	failures, notes := make([]error, len(servers)), make([][]string, len(servers))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, server := range servers {
		var was hostfile.Launch
		if saved := s.profile.Servers[server.Verifier]; saved != nil {
			was = saved.Launch
		}
		server.config = updated(config.Servers[server.Verifier], was, server.launch)
		if !server.entry.Disabled() {
			group.Go(func() error {
				notes[i], failures[i] = s.ask(ctx, server)
				return nil
			})
		}
	}
	if _ = group.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for i, server := range servers {
		switch err := failures[i]; {
		case err == nil:
			s.Warnings = append(s.Warnings, notes[i]...)
		case server.wasGuarded:
			s.warn("%s stays behind the gateway, but %s", server.Name, err)
		default:
			server.leave(err)
		}
	}
	return nil
}

// ask compares what a server offers with its pins.
func (s *Setup) ask(ctx context.Context, server *Server) (notes []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	entry := server.config
	if entry.Tools = ""; server.Verifier != "" && stat.Exists(s.profile.path(toolsFile(server.Verifier))) {
		entry.Tools = toolsFile(server.Verifier)
	}
	entry = entry.In(s.profile.dir)
	up, pins, err := gateway.ReadEntry(entry, s.options.CA)
	if err != nil {
		return nil, server.explain(err, entry)
	}
	offer, err := gateway.AskOffer(ctx, up, pins)
	if err != nil {
		return nil, server.explain(err, entry)
	}
	if !server.wasGuarded && entry.MCP != "" && len(entry.Headers) == 0 && login.IsOfferedBy(ctx, up.Transport, up.MCP) {
		return nil, errors.New(`it offers a sign-in, which a call may need and the gateway cannot do; with its key in "headers" it is guarded`)
	}
	server.offer, server.Tools = &offer, len(offer.Tools)
	var changed, added []string
	for _, tool := range offer.Tools {
		if pinned, known := pins.Tools[tool.Name]; !known {
			server.unpinned, added = append(server.unpinned, tool), append(added, tool.Name)
		} else if !pinned.Admits(tool.Definition) || !slices.Equal(pinned.OtherDefinitions, tool.OtherDefinitions) && pinned.Definition != "" {
			changed = append(changed, tool.Name)
		}
	}
	note := func(names []string, without, with string) {
		if s.options.Repin {
			without = with
		}
		if len(names) > 0 && entry.Tools != "" {
			notes = append(notes, fmt.Sprintf("%s: %s: %s", server.Name, without, strings.Join(names, ", ")))
		}
	}
	note(changed, "changed since they were pinned, and denied until you give --repin", "changed, and pinned again")
	note(added, "new, and neither pinned nor added to the grant until you give --repin", "new, and now pinned and granted")
	if entry.Tools == "" && server.wasGuarded {
		notes = append(notes, server.Name+": its tools file was gone, so its tools are pinned as they are now")
	}
	for _, skipped := range offer.Skipped {
		notes = append(notes, server.Name+": "+skipped)
	}
	return notes, nil
}

// pin writes the tools files that are missing, and with --repin those that are out of date.
func (s *Setup) pin() error {
	for _, server := range s.guarded() {
		server.ToolsFile = s.profile.path(toolsFile(server.Verifier))
		if server.offer == nil {
			continue
		}
		if isCurrent := len(server.offer.Pins.Notes)+len(server.unpinned) == 0; stat.Exists(server.ToolsFile) && (isCurrent || !s.options.Repin) {
			continue
		}
		var text bytes.Buffer
		if err := server.offer.Pins.WriteYAML(&text); err != nil {
			return err
		}
		if err := writePrivate(server.ToolsFile, text.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// secretLike is long enough to be a secret, or a part of one.
var secretLike = lazy.Regexp(`[^\s/=&?:@"',;]{6,}`)

// explain words a failure, in which the server may have quoted what it was given.
func (server *Server) explain(err error, entry configfile.Server) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it did not answer within %v", startTime)
	}
	_, path, _ := strings.Cut(entry.MCP, server.Runs)
	given := []string{path}
	if len(entry.Command) > 0 {
		_, rest := cutProgram(server.config.Command[0])
		given = append(append(given, rest), entry.Command[1:]...)
	}
	for _, values := range []map[string]configfile.Value{entry.Env, entry.Headers} {
		for name, value := range values {
			if text, _ := value.Read(); name != "PATH" { // one that cannot be read was not given
				given = append(given, text)
			}
		}
	}
	text := err.Error()
	slices.SortFunc(given, func(a, b string) int { return len(b) - len(a) })
	for _, part := range append(given, secretLike().FindAllString(strings.Join(given, " "), -1)...) {
		if len(part) >= 4 && !strings.Contains(server.Runs, part) && !slices.Contains([]string{"serve", "server", "Bearer"}, part) {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	if strings.Contains(text, "status 401") {
		text += "; if the host signs in to it, the gateway cannot"
	}
	return errors.New("it did not list its tools: " + terminal.Shorten(text, 300))
}
