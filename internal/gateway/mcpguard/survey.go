package mcpguard

import (
	"context"
	"maps"
	"slices"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// Survey logs where the operator's list and the server's disagree. A misspelt
// name would otherwise leave a tool with the tier that the server claims.
func (g *Guard) Survey(ctx context.Context) {
	if g.config.Forget != nil {
		defer g.config.Forget("")
	}
	listing, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	o, err := askOffer(listing, g.config.Server)
	if err == nil && len(g.disagreements(o.tools)) > 0 {
		plain, _ := o.askAgain(listing, g.config.Server, false) // failing that, the warnings stand
		o.tools = append(o.tools, plain...)
	}
	if err != nil {
		if ctx.Err() == nil {
			g.config.Log.Warn("could not compare the tools file with the MCP server", "error", err)
		}
		return
	}
	found := g.disagreements(o.tools)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		g.config.Log.Warn(found[name], "tool", name)
	}
}

// disagreements words what is wrong with entries of the tools file, by name.
func (g *Guard) disagreements(listed []mcpwire.Object) map[string]string {
	hashes, found := hashesByName(listed), map[string]string{}
	for name, stated := range g.stated() {
		switch {
		case hashes[name] == nil && reserved[name] == nil:
			found[name] = "the tools file names a tool that the server does not list"
		case stated.Definition != "" && !slices.ContainsFunc(hashes[name], stated.Admits):
			found[name] = "a pinned tool has changed, and is denied until it is pinned again"
		}
	}
	return found
}
