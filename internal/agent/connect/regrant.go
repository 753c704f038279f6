package connect

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/internal/wire/token"
)

// regrantTime bounds the look at a new root, for which a refusal waits.
const regrantTime = 3 * time.Second

// followGrant repeats a message whose root was stopped because the lead got
// another grant. The model would otherwise hear that it must stop for good.
// A root that was revoked for any other cause has a successor with the same grant.
func (s signer) followGrant(ctx context.Context, req mcpwire.Request) (*mcpwire.Reply, error) {
	last := s.lastToken.Load()
	reply, err := s.reach(ctx, req)
	if err != nil || s.agent != s.config.Agent {
		return reply, err
	}
	briefly, cancel := context.WithTimeout(ctx, regrantTime)
	defer cancel()
	held, noToken := s.agent.Token(briefly)
	if noToken != nil {
		return reply, nil //nolint:nilerr // the gateway's answer stands
	}
	s.lastToken.Store(&held)
	if reply.Status != http.StatusUnauthorized || last == nil || sameGrant(*last, held) {
		return reply, nil
	}
	reply.Close()
	return s.reach(ctx, req)
}

func sameGrant(one, other string) bool {
	x, errX := token.PeekInsecure(one)
	y, errY := token.PeekInsecure(other)
	return errX != nil || errY != nil || reflect.DeepEqual(x.Details, y.Details)
}
