package supervise

import (
	"context"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Onward is [authority.Authority.Onward]. A supervised call gives a hop only if
// that very call has had its yes, and so has been charged and approved.
func (s *Supervisor) Onward(ctx context.Context, by authority.Requester, request api.OnwardRequest) (api.OnwardReply, error) {
	return s.a.Onward(ctx, by, request, func(r store.Reader, verifier string, caller *token.Token) error {
		c := call{token: caller, definition: request.Definition, unchecked: request.Unchecked, modified: request.Modified}
		c.Verifier, c.Call.Tool, c.Call.Args = verifier, check.ToolID(verifier, request.Tool), request.Args
		ruled, err := earlierRulings(r, request.Decision)
		if err != nil {
			return err
		}
		if earlier, found := ruled[request.Decision]; !found || earlier.callHash != c.hash() || earlier.Refusal() != nil {
			return api.AccessDenied.Errorf("the call is supervised, and the authority has not allowed it").WithReason(api.ReasonPolicy)
		}
		return nil
	})
}
