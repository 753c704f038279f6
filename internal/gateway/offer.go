package gateway

import (
	"context"
	"log/slog"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

// An Offer is all that an MCP server has for a host.
type Offer struct {
	// Tools have the pins of today, and what else an earlier file says of them.
	Tools []ListedTool
	// Pins is the tools file for them.
	Pins Draft
	// Methods are those beside tools that a grant names, such as resources/read.
	Methods []string
	// Skipped says which tools cannot be named.
	Skipped []string
}

// AskOffer starts a server once, and waits for it until ctx ends.
func AskOffer(ctx context.Context, up Upstream, earlier toolsfile.File) (Offer, error) {
	config, stop := reachMCP(func() *Upstream { return &up }, slog.New(slog.DiscardHandler)) // a failure here is returned
	defer stop()
	listed, methods, err := mcpguard.Offer(ctx, config.Server)
	if err != nil {
		return Offer{}, err
	}
	listed, skipped := nameable(listed)
	o := Offer{Pins: pin(listed, nil, earlier), Methods: methods, Skipped: skipped}
	for _, definition := range listed {
		name := definition.Text("name")
		o.Tools = append(o.Tools, ListedTool{o.Pins.Tools[name], name, definition.Text("description"), definition["inputSchema"]})
	}
	return o, nil
}
