package authority

import (
	"context"
	"errors"
	"strings"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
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

// Held opens a token of the caller's own, without a grant that it names by hash,
// unless it has expired or is known to be stopped.
func (a *Authority) Held(ctx context.Context, by Requester, compact string) (*token.Token, error) {
	t, err := a.Tokens.Unfetched.Open(ctx, compact, a.Now())
	switch {
	case api.Unavailable.Is(err):
		return nil, err
	case t != nil && t.Holder != by.DID:
		return nil, api.InvalidRequest.Errorf("the token is bound to another key than the DPoP proof's")
	case t != nil && errors.Is(a.cache.check(t.Marks), stop.ErrRevoked):
		return nil, errRevoked(api.InvalidRequest)
	case errors.Is(err, token.ErrExpired), errors.Is(err, stop.ErrKeyRevoked):
		return nil, api.InvalidRequest.Errorf("the token has expired").WithReason(api.ReasonExpired).WithHint("refresh it first")
	case err != nil:
		return nil, api.InvalidRequest.Errorf("token: %v", err)
	}
	return t, nil
}
