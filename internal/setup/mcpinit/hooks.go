package mcpinit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// findHooks looks for a coding agent's. Only with the lead of Claude Code's hooks
// can connect sign as a sub-agent, so the servers' tools then go in that lead's grant.
func (s *Setup) findHooks() {
	installed := func(host project.Host) *project.Project {
		if p, err := project.In(s.file.Project, host, s.options.Data); s.file.Project != "" && err == nil && stat.Exists(p.Credential()) {
			return p
		}
		return nil
	}
	if p := installed(project.ClaudeCode); p != nil && filepath.Base(s.File) == ".mcp.json" {
		s.hooked, s.Hooks, s.Grant = &hooks{p.Name, p.Profile}, true, p.Grant()
	}
	if p := installed(project.Cursor); p != nil && filepath.Base(filepath.Dir(s.File)) == ".cursor" {
		s.warn("Cursor's hooks also hold back each MCP tool that %s does not name as host/MCP:TOOL", p.Grant())
	}
}

// check keeps a grant that the hooks' own init would refuse from being applied with the servers' tools.
func (h *hooks) check(ctx context.Context) error {
	grants, err := h.project().Grants()
	if err == nil {
		_, _, err = h.project().CheckGrants(ctx, grants)
	}
	return err
}

// prefixes match the servers' tools in a grant.
func (p *Profile) prefixes() (prefixes []string) {
	for verifier := range p.Servers {
		prefixes = append(prefixes, verifier+"/")
	}
	return prefixes
}

// followHooks moves the servers' tools, with their limits, to the grant of the lead that will call them.
func (s *Setup) followHooks(ctx context.Context) error {
	p := s.profile
	if p.Hooks != nil && (s.hooked == nil || *p.Hooks != *s.hooked) {
		if err := s.leaveHooks(ctx); err != nil {
			return err
		}
	}
	if p.Hooks != nil || s.hooked == nil {
		return nil
	}
	own, err := readGrant(p.ownGrant())
	if err != nil {
		return err
	}
	var left []string
	err = editGrant(s.hooked.project().Grant(), func(text []byte) ([]byte, error) {
		joined, keys, err := draft.CopyTools(own, text, p.prefixes())
		if left = keys; len(left) > 0 {
			return text, nil
		}
		return joined, err
	})
	if len(left) > 0 || err != nil {
		s.warn("the hooks deny these servers: their tools cannot join the hooks' grant while %s sets %s; move that there, and run this again", p.ownGrant(), strings.Join(left, ", "))
		return err
	}
	p.Hooks = s.hooked
	if err := p.save(); err != nil || !stat.Exists(p.ownGrant()) {
		return err
	}
	return editGrant(p.ownGrant(), func(text []byte) ([]byte, error) { return draft.DropTools(text, p.prefixes()) })
}

// leaveHooks takes back all that was added to the hooks' grant.
func (s *Setup) leaveHooks(ctx context.Context) error {
	p, theirs := s.profile, s.profile.Hooks.project()
	if stat.Exists(theirs.Grant()) {
		var left []string
		err := editGrant(theirs.Grant(), func(text []byte) ([]byte, error) {
			err := editGrant(p.ownGrant(), func(own []byte) (moved []byte, err error) {
				moved, left, err = draft.CopyTools(text, own, p.prefixes())
				return moved, err
			})
			if err != nil {
				return nil, err
			}
			drop := p.prefixes()
			for _, saved := range p.Servers {
				if saved.Hook != "" {
					drop = append(drop, saved.Hook)
				}
			}
			return draft.DropTools(text, drop)
		})
		if err == nil && stat.Exists(theirs.Credential()) {
			if err = p.Hooks.check(ctx); err == nil {
				_, _, err = p.ApplyGrant(ctx, s.operator)
			}
		}
		if err != nil {
			return err
		}
		if len(left) > 0 {
			s.warn("the servers' tools are now in %s, without the %s of %s", p.ownGrant(), strings.Join(left, ", "), theirs.Grant())
		}
	}
	p.Hooks = nil
	for _, saved := range p.Servers {
		saved.Hook = ""
	}
	return p.save()
}

// notInToolName is what Claude Code replaces in the names that it gives its hooks.
var notInToolName = lazy.Regexp(`[^a-zA-Z0-9_-]`)

func hookName(server, tool string) string {
	return notInToolName().ReplaceAllString("mcp__"+server+"__"+tool, "_")
}

// passHooks lets the calls to guarded servers, and to no other, on to the gateway.
func (s *Setup) passHooks() error {
	if s.profile.Hooks == nil {
		return nil
	}
	wanted := map[string]string{}
	for _, server := range s.guarded() {
		wanted[server.Verifier] = "host/" + hookName(server.Name, "") + "*"
	}
	err := editGrant(s.profile.Grant(), func(text []byte) (_ []byte, err error) {
		for _, verifier := range slices.Sorted(maps.Keys(s.profile.Servers)) {
			saved, id := s.profile.Servers[verifier], wanted[verifier]
			if saved.Hook != "" && saved.Hook != id && err == nil {
				text, err = draft.DropTools(text, []string{saved.Hook})
				saved.Hook = ""
			}
			if saved.Hook == "" && id != "" && err == nil && !speaksOf(text, id) {
				text, err = withEntry(text, draft.Tool{ID: id, Args: draft.Object{Others: "keep this; the gateway judges these as " + verifier + "/TOOL"}})
				saved.Hook = id
			}
		}
		return text, err
	})
	return errors.Join(err, s.stateTiers())
}

// withEntry adds an entry even where a wider pattern covers it.
func withEntry(text []byte, tool draft.Tool) ([]byte, error) {
	alone, err := draft.AppendTools([]byte(emptyGrant), []draft.Tool{tool})
	if err == nil {
		text, _, err = draft.CopyTools(alone, text, []string{tool.ID})
	}
	return text, err
}

// speaksOf reports whether the grant's owner has decided on any of a pattern's
// tools. The starter's question about all that it does not know is no decision.
func speaksOf(text []byte, pattern string) bool {
	g, _ := draft.Ceiling(text) // it has been read
	prefix := strings.TrimSuffix(pattern, "*")
	entry, covered := g.Entry(prefix + "tool")
	onlyAsks := entry.Key == "host/*" && entry.Confirm && entry.Approvers == nil && entry.Cases == nil && len(entry.Args) == 0
	return covered && !onlyAsks || slices.ContainsFunc(g.Tools(), func(id string) bool { return strings.HasPrefix(id, prefix) })
}

// stateTiers tells the hooks, to which an MCP tool is critical, which of them a sub-agent that only reads may call.
func (s *Setup) stateTiers() error {
	path := filepath.Join(s.profile.Hooks.Profile, hook.ToolsFile)
	before, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		before = []byte("tools:\n")
	} else if err != nil {
		return err
	}
	var added []byte
	for _, server := range s.guarded() {
		if server.offer == nil || bytes.Contains(before, []byte(hookName(server.Name, ""))) {
			continue
		}
		for _, tool := range server.offer.Tools {
			if tool.Tier < grant.Critical {
				added = fmt.Appendf(added, "  %s: {tier: %s}\n", hookName(server.Name, tool.Name), tool.Tier)
			}
		}
	}
	if added == nil {
		return nil
	}
	text := slices.Concat(bytes.TrimSuffix(before, []byte("\n")), []byte("\n"), added)
	var file struct {
		Version int                       `yaml:"version"`
		Tools   map[string]map[string]any `yaml:"tools"`
	}
	if err := yamlfile.Decode(text, &file); err != nil {
		s.warn("the servers' tiers could not be added to %s, so to sub-agents their tools are critical: %v", path, err)
		return nil
	}
	return writePrivate(path, text)
}
