package mcpguard

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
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
func (g *Guard) classify(call verify.Call, listed listing) (verify.Call, error) {
	call = g.asStated(call)
	call.Tier, call.Definition = cmp.Or(call.Tier, listed.tier, grant.Critical), listed.hash
	if !g.stated()[call.Tool].Admits(call.Definition) {
		return call, &verify.Error{
			Reason: verify.ReasonTool, Message: "the tool's definition has changed since the operator pinned it, or the server does not list it to this client",
			Hint: `the operator must review it and pin it again, with "mandat gateway tools"`,
		}
	}
	return call, nil
}
