package mcpguard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// TierOf reads a tool's annotations, whose defaults are the riskiest.
func TierOf(definition mcpwire.Object) grant.Tier {
	switch hints := definition.Object("annotations"); {
	case string(hints["readOnlyHint"]) == "true":
		return grant.Read
	case string(hints["destructiveHint"]) == "false":
		return grant.Write
	}
	return grant.Critical
}

// Hash identifies a definition by its RFC 8785 form. It leaves out "execution",
// which only one revision has, so that one pin serves both.
func Hash(definition mcpwire.Object) string {
	if definition == nil {
		return ""
	}
	encoded := definition.With("execution", nil).Value()
	if canonical := encoded.Clone(); canonical.Canonicalize() == nil {
		encoded = canonical
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))
}

// SetTools replaces [Config.Tools], in open sessions too.
func (g *Guard) SetTools(tools map[string]toolsfile.Tool) { g.tools.Store(&tools) }

func (g *Guard) stated() map[string]toolsfile.Tool { return *g.tools.Load() }

// asStated completes a call from what the operator says of its tool.
func (g *Guard) asStated(call verify.Call) verify.Call {
	stated := g.stated()[call.Tool]
	call.Tier, call.Scope, call.Labels, call.Resolve = cmp.Or(stated.Tier, call.Tier), stated.Scope, stated.Labels, g.config.Resolve
	return call
}

// classify completes a call from what the operator and the server say of its tool.
func (g *Guard) classify(call verify.Call, definition mcpwire.Object) (verify.Call, error) {
	call = g.asStated(call)
	call.Tier, call.Definition = cmp.Or(call.Tier, TierOf(definition)), Hash(definition)
	if pin := g.stated()[call.Tool].Definition; pin != "" && pin != call.Definition {
		return call, &verify.Error{
			Reason: verify.ReasonTool, Message: "the tool's definition has changed since the operator pinned it, or the server does not list it to this client",
			Hint: `the operator must review it and pin it again, with "mandat gateway tools"`,
		}
	}
	return call, nil
}

// catalog is a server's tools as one channel sees them.
type catalog struct {
	tools map[string]mcpwire.Object
	read  time.Time
}

// remembered returns a tool that the server listed lately, or nil. A pinned tool
// is never remembered, because a server need not announce a change.
func (c *channel) remembered(name string) mcpwire.Object {
	known := c.catalog.Load()
	if known == nil || time.Since(known.read) >= listLife || c.guard.stated()[name].Definition != "" {
		return nil
	}
	return known.tools[name]
}

// definition asks, in the caller's own session, for the tool that req calls. It
// is nil if the server lists none of that name.
func (c *channel) definition(ctx context.Context, req mcpwire.Request, name string) (mcpwire.Object, error) {
	listed, err := list(ctx, c.server, req)
	if err != nil {
		return nil, err
	}
	known := &catalog{map[string]mcpwire.Object{}, time.Now()}
	for _, tool := range listed {
		name := tool.Text("name")
		if _, ambiguous := known.tools[name]; ambiguous {
			tool = nil
		}
		known.tools[name] = tool
	}
	c.catalog.Store(known)
	return known.tools[name], known.checkSpelling(name)
}

// checkSpelling refuses a name that a lenient server would take for a listed
// tool's, whose limits in the grant and the tools file it would escape.
func (c *catalog) checkSpelling(name string) error {
	if _, listed := c.tools[name]; listed {
		return nil
	}
	folded := strictjson.Fold(strings.TrimSpace(name))
	for listed := range c.tools {
		if strictjson.Fold(listed) == folded {
			return &verify.Error{Reason: verify.ReasonTool, Message: "the server spells this tool's name differently", Hint: "write it exactly as it is listed"}
		}
	}
	return nil
}
