package gateway

import (
	"context"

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
