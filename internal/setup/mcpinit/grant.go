package mcpinit

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const emptyGrant = `# Drafted by mandat from the servers in an MCP host's file. It allows what worked before.
# OPEN marks where a limit belongs. Delete a tool to hide and deny it.
# To apply a change, run "mandat init mcp" on that file again.
ttl: 24h
`

// readGrant returns a grant that can be a lead's. One that is missing is empty.
func readGrant(path string) ([]byte, error) {
	text, err := textfile.ReadRaw(path, yamlfile.MaxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return []byte(emptyGrant), nil
	} else if err != nil {
		return nil, err
	}
	if _, err := draft.Ceiling(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// editGrant writes a grant only if edit has changed it.
func editGrant(path string, edit func(text []byte) ([]byte, error)) error {
	text, err := readGrant(path)
	if err != nil {
		return err
	}
	if text, err = edit(text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return writePrivate(path, text)
}

// draftGrant adds the tools that the grant has never had. What its owner took out stays out.
func (s *Setup) draftGrant() error {
	var all draft.Draft
	isLost := !stat.Exists(s.profile.Grant())
	for _, server := range s.guarded() {
		switch saved := s.profile.Servers[server.Verifier]; {
		case server.offer == nil:
			saved.Drafted = saved.Drafted && !isLost
		case isLost || !saved.Drafted:
			all.Tools = append(all.Tools, s.entries(server, server.offer.Tools)...)
			methods := server.offer.Methods
			if len(methods)+len(server.offer.Tools) == 0 { // a token goes only to a verifier that its grant names
				methods = []string{"resources/read"}
			}
			for _, method := range methods {
				all.Tools = append(all.Tools, draft.Tool{ID: server.Verifier + "/" + method, Why: "read", Args: methodArgs[method]})
			}
			saved.Drafted = true
		case s.options.Repin:
			all.Tools = append(all.Tools, s.entries(server, server.unpinned)...)
		}
	}
	return editGrant(s.profile.Grant(), func(text []byte) ([]byte, error) { return draft.AppendTools(text, all.Tools) })
}

func named(members ...draft.Member) draft.Object { return draft.Object{Members: members} }

var (
	uri        = named(draft.Member{Name: "uri", Rule: draft.Rule{Why: "to limit it, add prefix or one_of"}})
	methodArgs = map[string]draft.Object{
		"resources/read": uri, "resources/subscribe": uri,
		"prompts/get":         named(draft.Member{Name: "name"}, draft.Member{Name: "arguments", Optional: true}),
		"completion/complete": named(draft.Member{Name: "ref"}, draft.Member{Name: "argument"}, draft.Member{Name: "context", Optional: true}),
	}
)

const othersWhy = "delete this to refuse the arguments that are not named"

// entries drafts one tool at a time, so that a schema that cannot be read costs only its own tool's comments.
func (s *Setup) entries(server *Server, tools []gateway.ListedTool) (entries []draft.Tool) {
	for _, tool := range tools {
		listing := draft.Listing{Name: tool.Name, Description: tool.Description, Tier: tool.Tier, Schema: tool.Schema}
		d, err := draft.FromSchemas(server.Verifier, draft.Catalog{Tools: []draft.Listing{listing}}, 0)
		if listing.Schema = nil; err != nil {
			d, err = draft.FromSchemas(server.Verifier, draft.Catalog{Tools: []draft.Listing{listing}}, 0)
		}
		if err != nil {
			s.warn("%s: no grant can name the tool %q, so it is denied", server.Name, tool.Name)
			continue
		}
		entry := d.Tools[0]
		if !slices.ContainsFunc(entries, func(other draft.Tool) bool { return other.ID == entry.ID }) {
			entry.Args = opened(entry.Args)
			entries = append(entries, entry)
		}
	}
	return entries
}

// opened keeps the names and the marks, and none of a schema's limits: servers
// take more than their schemas say, such as "5" for 5, and enforce the rest themselves.
func opened(o draft.Object) draft.Object {
	o.Others = othersWhy
	for i, m := range o.Members {
		o.Members[i] = draft.Member{Name: m.Name, Optional: m.Optional, Rule: draft.Rule{Open: m.Open, Nullable: m.Nullable}}
		if inner := marks(m.Rule); len(inner) > 0 {
			o.Members[i].Open, o.Members[i].Why = draft.Nested, "it holds a "+strings.Join(inner, ", a ")
		}
	}
	return o
}

// marks lists the kinds of value inside a list or an object that should get a limit.
func marks(r draft.Rule) (kinds []string) {
	var inner []draft.Rule
	if r.Each != nil {
		inner = append(inner, *r.Each)
	}
	if r.Fields != nil {
		for _, m := range r.Fields.Members {
			inner = append(inner, m.Rule)
		}
	}
	for _, rule := range inner {
		if kinds = append(kinds, marks(rule)...); rule.Open != draft.Unknown && rule.Open != draft.Nested {
			kinds = append(kinds, string(rule.Open))
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
