package mcpguard

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// refusedRequest holds the server's error for a request of the gateway's own.
type refusedRequest struct {
	*mcpwire.Reply
	method string
}

func (e refusedRequest) Error() string {
	code, text := e.Message.Failure()
	return fmt.Sprintf("the MCP server refused %s: %.200q (%d)", e.method, text, code)
}

// list asks for every tool, in the revision and with the capabilities of like.
// A name comes twice only if the server gives it two definitions.
func list(ctx context.Context, server mcpwire.Server, like mcpwire.Request) (tools []mcpwire.Object, err error) {
	params := protocolParams(like.Message)
	definitions, names, cursors := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for pages, size := 0, 0; pages < maxPages && size <= mcpwire.MaxMessage; pages++ {
		page, err := askResult(ctx, server, like.WithMessage(mcpwire.NewRequest(mcpwire.ListTools, params)))
		if _, refused := errors.AsType[refusedRequest](err); refused && string(params["cursor"]) == `""` {
			return tools, nil // to this server an empty cursor meant the end
		}
		if err != nil {
			return nil, err
		}
		known := len(names)
		for _, item := range page.List("tools") {
			if tool, err := mcpwire.ParseObject(item); err == nil && !definitions[string(item)] {
				definitions[string(item)], names[tool.Text("name")] = true, true
				tools, size = append(tools, tool), size+len(item)
			}
		}
		cursor := page["nextCursor"]
		if cursor.Kind() != '"' || cursors[string(cursor)] && len(names) == known {
			return tools, nil
		}
		cursors[string(cursor)], size = true, size+len(cursor)
		params = params.With("cursor", cursor)
	}
	return nil, errors.New("the MCP server's list of tools does not end")
}

// askResult returns nil for a server that has no such method.
func askResult(ctx context.Context, server mcpwire.Server, req mcpwire.Request) (mcpwire.Object, error) {
	reply, err := mcpwire.Ask(ctx, server, req)
	if err != nil {
		return nil, err
	}
	return resultOf(reply, req.Message.Method)
}

func resultOf(reply *mcpwire.Reply, method string) (mcpwire.Object, error) {
	if err := checkStatus(reply); err != nil {
		return nil, err
	}
	response, err := reply.Response(nil)
	if err != nil {
		return nil, err
	}
	if code, _ := response.Failure(); response.Result == nil && code != mcpwire.CodeNoMethod {
		return nil, refusedRequest{reply, method}
	}
	return response.Result, nil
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
