package mcpguard

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// hostCapabilities are all that a host may have. Some servers list a tool only to a client that it can use.
const hostCapabilities = `{"roots":{"listChanged":true},"sampling":{},"elicitation":{"form":{},"url":{}},` +
	`"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}}`

// Offer returns the tools that a server of either revision shows a host, and
// the other methods that it has and a grant must name.
func Offer(ctx context.Context, server mcpwire.Server) (tools []mcpwire.Object, methods []string, err error) {
	hello := mcpwire.Hello().With("capabilities", jsontext.Value(hostCapabilities))
	session := mcpwire.NewSession(server, hello)
	defer session.Close(ctx)
	like := mcpwire.Request{Header: http.Header{}, Message: mcpwire.NewRequest(mcpwire.Initialize, hello)}
	reply, err := session.Begin(ctx, like)
	if err != nil {
		return nil, nil, err
	}
	capabilities, err := capabilitiesIn(reply)
	if err == nil {
		server = session
		mcpwire.Tell(ctx, server, like.WithMessage(mcpwire.NewNotification(mcpwire.Initialized, nil)))
	} else {
		meta := mcpwire.Object{mcpwire.MetaVersion: mcpwire.JSON(mcpwire.StatelessRevision), mcpwire.MetaCapabilities: jsontext.Value(hostCapabilities)}
		like = like.WithMessage(mcpwire.NewRequest("server/discover", mcpwire.Object{"_meta": meta.Value()}))
		reply, statelessErr := mcpwire.Ask(ctx, server, like)
		if statelessErr == nil {
			capabilities, statelessErr = capabilitiesIn(reply)
		}
		if statelessErr != nil {
			return nil, nil, err
		}
	}
	if tools, err = list(ctx, server, like); err != nil && capabilities["tools"] != nil {
		return nil, nil, err
	}
	return tools, methodsFor(capabilities), nil
}

func capabilitiesIn(reply *mcpwire.Reply) (mcpwire.Object, error) {
	if err := checkStatus(reply); err != nil {
		return nil, err
	}
	answer, err := reply.Response(nil)
	if err != nil {
		return nil, err
	}
	if answer.Result == nil {
		_, text := answer.Failure()
		return nil, errors.New("it refused the handshake: " + text)
	}
	return answer.Result.Object("capabilities"), nil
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
