package mcpguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// hostCapabilities are all that a host may have. Some servers list a tool only to a client that it can use.
const hostCapabilities = `{"roots":{"listChanged":true},"sampling":{},"elicitation":{"form":{},"url":{}},` +
	`"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}}`

// A role is the kind of client that the gateway asks as. The zero role has a
// session and no capabilities.
type role struct{ capable, stateless bool }

// An offer is what a server shows to a role.
type offer struct {
	role         role
	tools        []mcpwire.Object
	capabilities mcpwire.Object
}

// An Offer is what a server of either revision has for its clients.
type Offer struct {
	// Tools are those that a host sees, and those that only a client without capabilities does.
	Tools []mcpwire.Object
	// Plain has, by name, the definitions that differ for such a client.
	Plain map[string]mcpwire.Object
	// Methods are those beside tools that the server has and a grant must name.
	Methods []string
	// Notes say what may be missing.
	Notes []string
}

// AskOffer asks as a host, and then as a client without capabilities.
func AskOffer(ctx context.Context, server mcpwire.Server) (Offer, error) {
	first, err := askOffer(ctx, server)
	if err != nil {
		return Offer{}, err
	}
	o := Offer{Tools: first.tools, Plain: map[string]mcpwire.Object{}, Methods: methodsFor(first.capabilities)}
	if !first.role.capable {
		o.Notes = append(o.Notes, "the server fails for a client with roots, sampling and elicitation, so a tool that needs them is left out")
	}
	plain, err := first.askAgain(ctx, server, false)
	if err != nil {
		o.Notes = append(o.Notes, "the server failed or was too slow to be asked twice, so what it lists only to clients without roots, sampling and elicitation is left out")
	}
	hashes := hashesByName(first.tools)
	for _, tool := range plain {
		if name := tool.Text("name"); hashes[name] == nil {
			o.Tools = append(o.Tools, tool)
		} else if !slices.Contains(hashes[name], Hash(tool)) {
			o.Plain[name] = tool
		}
	}
	if len(o.Plain) == 0 {
		return o, nil
	}
	// A definition that changes with time, and not with the client, is what a pin is to catch.
	third, _ := first.askAgain(ctx, server, true)
	again := hashesByName(third)
	for _, name := range slices.Sorted(maps.Keys(o.Plain)) {
		if !slices.Equal(again[name], hashes[name]) {
			delete(o.Plain, name)
			o.Notes = append(o.Notes, fmt.Sprintf("%.80q changed from one list to the next: its pin admits only the first", name))
		}
	}
	return o, nil
}

func hashesByName(tools []mcpwire.Object) map[string][]string {
	hashes := map[string][]string{}
	for _, tool := range tools {
		hashes[tool.Text("name")] = append(hashes[tool.Text("name")], Hash(tool))
	}
	return hashes
}

// askOffer asks as a host. Some servers fail on a capability that is newer than they are.
func askOffer(ctx context.Context, server mcpwire.Server) (offer, error) {
	var first error
	for _, as := range []role{{capable: true}, {}, {capable: true, stateless: true}} {
		o, err := as.ask(ctx, server)
		if err == nil {
			return o, nil
		}
		if first = cmp.Or(first, err); ctx.Err() != nil {
			break
		}
	}
	return offer{}, first
}

// askAgain returns the tools for another client. If o is already the plainest, it returns none.
func (o offer) askAgain(ctx context.Context, server mcpwire.Server, capable bool) ([]mcpwire.Object, error) {
	if !o.role.capable || len(o.tools) == 0 && o.capabilities["tools"] == nil {
		return nil, nil
	}
	wait := againTime
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(wait, time.Until(deadline)/againShare)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	again, err := role{capable, o.role.stateless}.ask(ctx, server)
	return again.tools, err
}

func (as role) ask(ctx context.Context, server mcpwire.Server) (o offer, err error) {
	hello := mcpwire.Hello()
	if as.capable {
		hello = hello.With("capabilities", []byte(hostCapabilities))
	}
	if as.stateless {
		o, err = askStateless(ctx, server, hello)
	} else {
		o, err = askInSession(ctx, mcpwire.NewSession(server, hello))
	}
	o.role = as
	return o, err
}

func askStateless(ctx context.Context, server mcpwire.Server, hello mcpwire.Object) (o offer, err error) {
	meta := mcpwire.Object{
		mcpwire.MetaVersion: mcpwire.JSON(mcpwire.StatelessRevision), mcpwire.MetaCapabilities: hello["capabilities"], mcpwire.MetaClient: hello["clientInfo"],
	}
	discover := mcpwire.Request{Header: http.Header{}}.WithMessage(mcpwire.NewRequest(mcpwire.Discover, mcpwire.Object{"_meta": meta.Value()}))
	if o.tools, err = list(ctx, server, discover); err != nil {
		return o, err
	}
	result, err := askResult(ctx, server, discover)
	if o.capabilities = result.Object("capabilities"); o.tools == nil && o.capabilities == nil {
		return o, cmp.Or(err, errors.New("the MCP server has neither tools/list nor server/discover"))
	}
	return o, nil
}

func askInSession(ctx context.Context, session *mcpwire.Session) (o offer, err error) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		session.Close(ctx)
	}()
	like := mcpwire.Request{Header: http.Header{}, Message: mcpwire.NewRequest(mcpwire.ListTools, nil)}
	var refusal *mcpwire.Reply
	switch o.capabilities, refusal, err = session.Open(ctx, like); {
	case err != nil:
		return o, err
	case refusal != nil:
		_, err = resultOf(refusal, mcpwire.Initialize)
		return o, err
	case o.capabilities == nil || o.capabilities["tools"] != nil:
		o.tools, err = list(ctx, session, like)
		return o, err
	}
	// Some servers forget to declare their tools. One that has none need not answer.
	briefly, cancel := context.WithTimeout(ctx, undeclaredTime)
	defer cancel()
	o.tools, _ = list(briefly, session, like)
	return o, ctx.Err()
}

func methodsFor(capabilities mcpwire.Object) (methods []string) {
	resources, prompts := capabilities["resources"] != nil, capabilities["prompts"] != nil
	if resources {
		methods = append(methods, readResource, subscribe)
	}
	if prompts {
		methods = append(methods, getPrompt)
	}
	if resources || prompts { // older revisions have no capability for it
		methods = append(methods, complete)
	}
	return methods
}
