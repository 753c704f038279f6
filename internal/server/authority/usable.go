package authority

import (
	"context"
	"strings"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
)

// Usable filters a list of tools, as the MCP gateway does. It admits nothing.
func (a *Authority) Usable(ctx context.Context, by Requester, request api.UsableRequest) (reply api.UsableReply, err error) {
	t, err := a.Held(ctx, by, request.Token)
	if err != nil {
		return reply, err
	}
	if t, err = a.Tokens.complete(ctx, t); err != nil {
		return reply, err
	}
	audiences, err := a.Audiences(a.Store.Read(ctx))
	if err != nil {
		return reply, err
	}
	for _, asked := range request.Tools {
		verifier, tool, whole := strings.Cut(asked.Tool, "/")
		if !whole {
			verifier, tool = HostVerifier, asked.Tool
		}
		if t.IsFor(audiences[verifier]) && t.Grant.Offers(check.ToolID(verifier, tool), asked.Tier) {
			reply.Tools = append(reply.Tools, asked.Tool)
		}
	}
	return reply, nil
}
