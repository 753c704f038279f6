package mcpguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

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

// Offer returns the tools that a server of either revision shows a host, and
// the other methods that it has and a grant must name.
func Offer(ctx context.Context, server mcpwire.Server) (tools []mcpwire.Object, methods []string, err error) {
	o, err := askOffer(ctx, server)
	return o.tools, methodsFor(o.capabilities), err
}

// ListTools returns the tools that a server shows a host, and those that it shows
// only to a client without capabilities. The notes quote the server.
func ListTools(ctx context.Context, server mcpwire.Server) (tools []mcpwire.Object, notes []string, err error) {
	o, err := askOffer(ctx, server)
	if err != nil {
		return nil, nil, err
	}
	if !o.role.capable {
		notes = append(notes, "the server fails for a client with roots, sampling and elicitation, so a tool that needs them is left out")
	}
	plain, err := o.plainTools(ctx, server)
	if err != nil {
		notes = append(notes, "a tool that is listed only to clients without roots, sampling and elicitation is left out: "+err.Error())
	}
	hashes := hashesByName(o.tools)
	for _, tool := range plain {
		switch name := tool.Text("name"); {
		case hashes[name] == nil:
			o.tools = append(o.tools, tool)
		case !slices.Contains(hashes[name], Hash(tool)):
			notes = append(notes, fmt.Sprintf("%.80q had another definition when a plainer client asked: its pin admits only the first", name))
		}
	}
	return o.tools, notes, nil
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

// plainTools asks again as a client without capabilities, unless o is for one.
func (o offer) plainTools(ctx context.Context, server mcpwire.Server) ([]mcpwire.Object, error) {
	if !o.role.capable || len(o.tools) == 0 && o.capabilities["tools"] == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, secondListTime, errors.New("the server was too slow to be asked twice"))
	defer cancel()
	plain, err := role{stateless: o.role.stateless}.ask(ctx, server)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return plain.tools, nil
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
