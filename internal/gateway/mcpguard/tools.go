package mcpguard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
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
			Reason: verify.ReasonTool, Message: "the tool's definition has changed since the operator pinned it",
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

// listRefused holds the server's error for tools/list.
type listRefused struct{ *mcpwire.Reply }

func (e listRefused) Error() string {
	code, text := e.Message.Failure()
	return fmt.Sprintf("the MCP server refused tools/list: %.200q (%d)", text, code)
}

// list asks for every tool, in the revision and with the capabilities of like.
func list(ctx context.Context, server mcpwire.Server, like mcpwire.Request) (tools []mcpwire.Object, err error) {
	params := protocolParams(like.Message)
	for pages, size := 0, 0; pages < maxPages && size <= mcpwire.MaxMessage; pages++ {
		reply, err := mcpwire.Ask(ctx, server, like.WithMessage(mcpwire.NewRequest(mcpwire.ListTools, params)))
		if err == nil {
			err = checkStatus(reply)
		}
		if err != nil {
			return nil, err
		}
		page, err := reply.Response(nil)
		if err != nil {
			return nil, err
		}
		if page.Result == nil {
			if code, _ := page.Failure(); code == mcpwire.CodeNoMethod {
				return nil, nil
			}
			return nil, listRefused{reply}
		}
		for _, item := range page.Result.List("tools") {
			if tool, err := mcpwire.ParseObject(item); err == nil {
				tools, size = append(tools, tool), size+len(item)
			}
		}
		if page.Result.Text("nextCursor") == "" {
			return tools, nil
		}
		params = params.With("cursor", page.Result["nextCursor"])
	}
	return nil, errors.New("the MCP server's list of tools does not end")
}

// protocolParams returns the parameters that put another request in m's revision.
func protocolParams(m *mcpwire.Message) mcpwire.Object {
	meta := mcpwire.Object{}
	for key, value := range m.Meta() {
		if strings.HasPrefix(key, mcpwire.MetaPrefix) && key != mcpwire.MetaTask {
			meta[key] = value
		}
	}
	if len(meta) == 0 {
		return nil
	}
	return mcpwire.Object{"_meta": meta.Value()}
}

// ListTools returns the tools of a server of either revision.
func ListTools(ctx context.Context, server mcpwire.Server) ([]mcpwire.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	session := mcpwire.NewSession(server, mcpwire.Hello())
	defer session.Close(ctx)
	like := mcpwire.Request{Header: http.Header{}, Message: mcpwire.NewRequest(mcpwire.ListTools, nil)}
	tools, err := list(ctx, session, like)
	if err == nil {
		return tools, nil
	}
	meta := mcpwire.Object{mcpwire.MetaVersion: mcpwire.JSON(mcpwire.StatelessRevision), mcpwire.MetaCapabilities: mcpwire.Object{}.Value()}
	like.Message = like.Message.WithParam("_meta", meta.Value())
	if tools, statelessErr := list(ctx, server, like); statelessErr == nil {
		return tools, nil
	}
	return nil, err
}

// Survey logs where the operator's list and the server's disagree. A misspelt
// name would otherwise leave a tool with the tier that the server claims.
func (g *Guard) Survey(ctx context.Context) {
	listed, err := ListTools(ctx, g.config.Server)
	if g.config.Forget != nil {
		g.config.Forget("")
	}
	if err != nil {
		if ctx.Err() == nil {
			g.config.Log.Warn("could not compare the tools file with the MCP server", "error", err)
		}
		return
	}
	hashes := map[string]string{}
	for _, tool := range listed {
		hashes[tool.Text("name")] = Hash(tool)
	}
	for name, stated := range g.stated() {
		switch hash, ok := hashes[name]; {
		case !ok && reserved[name] == nil:
			g.config.Log.Warn("the tools file names a tool that the server does not list", "tool", name)
		case stated.Definition != "" && stated.Definition != hash:
			g.config.Log.Warn("a pinned tool has changed, and is denied until it is pinned again", "tool", name)
		}
	}
}
