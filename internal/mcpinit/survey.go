package mcpinit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/text/terminal"
)

const (
	// startTime allows for a server that downloads itself.
	startTime = 3 * time.Minute
	atOnce    = 8
)

// survey starts each server once. A new one that does not answer is left as it is.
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
		server.launch = inherit(server.launch)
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
			s.warn("%s stays behind the gateway, but %s", server.Name, server.explain(err))
		default:
			server.leave(errors.New(server.explain(err)))
		}
	}
	return nil
}

// ask compares what a server offers with its pins.
func (s *Setup) ask(ctx context.Context, server *Server) (notes []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	entry := server.config
	if entry.Tools = ""; server.Verifier != "" && exists(s.profile.path(toolsFile(server.Verifier))) {
		entry.Tools = toolsFile(server.Verifier)
	}
	up, pins, err := gateway.ReadEntry(entry.In(s.profile.dir), s.options.CA)
	if err != nil {
		return nil, err
	}
	offer, err := gateway.AskOffer(ctx, up, pins)
	if err != nil {
		return nil, err
	}
	server.offer, server.Tools = &offer, len(offer.Tools)
	var changed, added []string
	for _, tool := range offer.Tools {
		if pinned, known := pins.Tools[tool.Name]; !known {
			server.unpinned, added = append(server.unpinned, tool), append(added, tool.Name)
		} else if pinned.Definition != "" && pinned.Definition != tool.Definition {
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
		if isCurrent := len(server.offer.Pins.Notes)+len(server.unpinned) == 0; exists(server.ToolsFile) && (isCurrent || !s.options.Repin) {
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
var secretLike = regexp.MustCompile(`[^\s/=&?:@"',;]{6,}`)

// explain words a failure, in which the server may have quoted what it was given.
func (server *Server) explain(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("it did not answer within %v", startTime)
	}
	l, text := server.launch, err.Error()
	_, given, _ := strings.Cut(l.URL, server.Runs)
	parts := slices.Concat([]string{given}, l.Command[min(1, len(l.Command)):], slices.Collect(maps.Values(l.Headers)))
	for name, value := range l.Env {
		if name != "PATH" {
			parts = append(parts, value)
		}
	}
	for _, part := range secretLike.FindAllString(strings.Join(parts, " "), -1) {
		if !strings.Contains(server.Runs, part) && !slices.Contains([]string{"server", "Bearer"}, part) {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	if strings.Contains(text, "status 401") {
		text += "; if the host signs in to it, the gateway cannot"
	}
	return "it did not list its tools: " + terminal.Shorten(text, 300)
}
