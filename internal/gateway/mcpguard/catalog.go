package mcpguard

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// A listing is what a check needs of a tool's definition. An unlisted tool has the zero value.
type listing struct {
	tier grant.Tier
	hash string
	// mirrored is the definition if it repeats arguments in headers, and otherwise nil.
	mirrored mcpwire.Object
}

func listingOf(definition mcpwire.Object) listing {
	l := listing{tier: TierOf(definition), hash: Hash(definition)}
	if mcpwire.HasMirror(definition) {
		l.mirrored = definition
	}
	return l
}

// catalog is a server's tools as one channel sees them. Each is read once, if it is called.
type catalog struct {
	tools map[string]func() listing
	asked time.Time
}

// remembered returns a tool that the server listed lately. A server need not
// announce a change, so a pinned tool is remembered only while calls come fast.
func (c *channel) remembered(name string) (_ listing, known bool) {
	life := listLife
	if c.guard.stated()[name].Definition != "" {
		if c.relist.Allow() {
			return listing{}, false
		}
		life = pinLife
	}
	last := c.catalog.Load()
	if last == nil || time.Since(last.asked) >= life || last.tools[name] == nil {
		return listing{}, false
	}
	return last.tools[name](), true
}

// remember keeps the catalog that was asked for last, whichever answer comes first.
func (c *channel) remember(fresh *catalog) {
	for {
		last := c.catalog.Load()
		if last != nil && last.asked.After(fresh.asked) || c.catalog.CompareAndSwap(last, fresh) {
			return
		}
	}
}

// outdate puts an end to the lists so far, and to those still on their way.
func (c *channel) outdate() { c.remember(&catalog{asked: time.Now()}) }

// noteChange sees each of the server's messages, even one that no client will.
// No call is judged by a list that is older than its client's, or than a change.
func (c *channel) noteChange(m *mcpwire.Message) *mcpwire.Message {
	if m.Method == "notifications/tools/list_changed" || m.Result["tools"] != nil {
		c.outdate()
	}
	return m
}

// ask lists the tools in the caller's own session, and returns the one that req calls.
func (c *channel) ask(ctx context.Context, req mcpwire.Request, name string) (listing, error) {
	fresh := &catalog{map[string]func() listing{}, time.Now()}
	listed, err := list(ctx, c.server, req)
	if err != nil {
		return listing{}, err
	}
	for _, tool := range listed {
		name := tool.Text("name")
		if _, ambiguous := fresh.tools[name]; ambiguous {
			tool = nil
		}
		fresh.tools[name] = sync.OnceValue(func() listing { return listingOf(tool) })
	}
	c.remember(fresh)
	if tool := fresh.tools[name]; tool != nil {
		return tool(), nil
	}
	return listing{}, fresh.checkSpelling(name)
}

// checkSpelling refuses an unlisted name that a lenient server would take for a
// listed tool's, whose limits in the grant and the tools file it would escape.
func (c *catalog) checkSpelling(name string) error {
	folded := strictjson.Fold(strings.TrimSpace(name))
	for listed := range c.tools {
		if strictjson.Fold(listed) == folded {
			return &verify.Error{Reason: verify.ReasonTool, Message: "the server spells this tool's name differently", Hint: "write it exactly as it is listed"}
		}
	}
	return nil
}
