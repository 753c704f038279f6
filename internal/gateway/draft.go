package gateway

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// An Offer is all that an MCP server has for a host.
type Offer struct {
	// Tools have the pins of today, and what else an earlier file says of them.
	Tools []ListedTool
	// Pins is the tools file for them.
	Pins toolsfile.Draft
	// Methods are those beside tools that a grant names, such as resources/read.
	Methods []string
	// Skipped says which tools are left out, or may be.
	Skipped []string
}

// AskOffer waits for a server until ctx ends.
func AskOffer(ctx context.Context, up Upstream, earlier toolsfile.File) (Offer, error) {
	offer, err := definitions(ctx, up)
	if err != nil {
		return Offer{}, err
	}
	o := Offer{Pins: pin(offer, earlier), Methods: offer.Methods, Skipped: offer.Notes}
	for _, definition := range offer.Tools {
		name := definition.Text("name")
		o.Tools = append(o.Tools, ListedTool{o.Pins.Tools[name], name, definition.Text("description"), definition["inputSchema"]})
	}
	return o, nil
}

// DraftTools pins each tool that an MCP server lists. It keeps what an earlier
// file, if there is one, says of them.
func DraftTools(ctx context.Context, up Upstream, earlier toolsfile.File) (toolsfile.Draft, error) {
	offer, err := definitions(ctx, up)
	if err != nil {
		return toolsfile.Draft{}, fmt.Errorf("list the server's tools: %w", err)
	}
	d := pin(offer, earlier)
	d.Notes = append(offer.Notes, d.Notes...)
	return d, nil
}

// pin notes only what differs from the earlier file.
func pin(offer mcpguard.Offer, earlier toolsfile.File) toolsfile.Draft {
	// A tool that is gone keeps its entry, so that it cannot come back unpinned.
	d := toolsfile.Draft{Version: 1, Tools: map[string]toolsfile.Tool{}, Comments: map[string][]string{}}
	d.Head = []string{"A new entry's tier is the server's own claim: check it. A tool is denied", "when its definition no longer has the hash given here."}
	for name, tool := range earlier.Tools {
		tool.Route, tool.Public = "", false // an MCP server has no routes
		d.Tools[name] = tool
	}
	for _, definition := range offer.Tools {
		name := definition.Text("name")
		tool, known := d.Tools[name]
		if !known && earlier.Tools != nil {
			d.Notes = append(d.Notes, "new: "+name)
		}
		if hash := mcpguard.Hash(definition); hash != tool.Definition {
			tool.Definition, tool.OtherDefinitions = hash, nil
		}
		plain := offer.Plain[name]
		if plain != nil && !tool.Admits(mcpguard.Hash(plain)) {
			tool.OtherDefinitions = []string{mcpguard.Hash(plain)}
		}
		for _, each := range []mcpwire.Object{definition, plain} {
			if each == nil {
				continue
			}
			if !earlier.Tools[name].Admits(mcpguard.Hash(each)) {
				d.Notes = append(d.Notes, fmt.Sprintf("changed: %s is now %s", name, each.Value()))
			}
			if words := strings.Fields(each.Text("description")); len(words) > 0 {
				d.Comments[name] = append(d.Comments[name], terminal.Shorten(strings.Join(words, " "), 96))
			}
		}
		tool.Tier = cmp.Or(tool.Tier, claimedTier(definition, plain))
		d.Tools[name] = tool
	}
	return d
}

// claimedTier is the riskier of what a tool's definitions claim. plain may be nil.
func claimedTier(definition, plain mcpwire.Object) grant.Tier {
	if plain == nil {
		plain = definition
	}
	return max(mcpguard.TierOf(definition), mcpguard.TierOf(plain))
}

// A ListedTool is an MCP server's tool, with the tier and scopes that a gateway would ask for.
type ListedTool struct {
	toolsfile.Tool
	Name, Description string
	Schema            jsontext.Value
}

// ListTools returns the tools that a gateway with this file would offer. The notes quote the server.
func ListTools(ctx context.Context, up Upstream, file toolsfile.File) (tools []ListedTool, notes []string, err error) {
	if file.HasRoutes() {
		return nil, nil, errRoutes
	}
	offer, err := definitions(ctx, up)
	if err != nil {
		return nil, nil, fmt.Errorf("list the server's tools: %w", err)
	}
	notes, claimed := offer.Notes, false
	for _, definition := range offer.Tools {
		name := definition.Text("name")
		tool := file.Tools[name]
		if !tool.Admits(mcpguard.Hash(definition)) {
			notes = append(notes, fmt.Sprintf("Left out %s: it has changed since the tools file pinned it.", name))
			continue
		}
		claimed, tool.Tier = claimed || tool.Tier == 0, cmp.Or(tool.Tier, claimedTier(definition, offer.Plain[name]))
		tools = append(tools, ListedTool{tool, name, definition.Text("description"), definition["inputSchema"]})
	}
	if claimed {
		notes = append(notes, "The tiers and descriptions are the server's own claims: check them.")
	}
	return tools, notes, nil
}

// definitions asks a server for its tools, and skips those that cannot be named.
func definitions(ctx context.Context, up Upstream) (mcpguard.Offer, error) {
	config, stop := reachMCP(func() *Upstream { return &up }, slog.New(slog.DiscardHandler)) // a failure here is returned
	defer stop()
	offer, err := mcpguard.AskOffer(ctx, config.Server)
	usable, skipped := nameable(offer.Tools)
	offer.Tools, offer.Notes = usable, append(offer.Notes, skipped...)
	return offer, err
}

// nameable leaves out what a gateway could not know by its name.
func nameable(listed []mcpwire.Object) (usable []mcpwire.Object, skipped []string) {
	count := map[string]int{}
	for _, definition := range listed {
		count[definition.Text("name")]++
	}
	for _, definition := range listed {
		switch name := definition.Text("name"); {
		case !toolsfile.IsName(name) || mcpguard.IsReserved(name):
			skipped = append(skipped, fmt.Sprintf("skipped %q: no grant or tools file can name it", terminal.Shorten(name, 80)))
		case count[name] > 1:
			skipped = append(skipped, fmt.Sprintf("skipped %q: it has several definitions, so it cannot be pinned, and is critical unless the file gives a tier", name))
		default:
			usable = append(usable, definition)
		}
	}
	return usable, slices.Compact(skipped)
}
