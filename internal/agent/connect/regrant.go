package connect

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/token"
)

// regrantTime bounds the look at a new root, for which a refusal waits.
const regrantTime = 3 * time.Second

// RoundTrip signs a request, and sends it once more if its root is stopped and the
// lead has got another grant since. The model would otherwise hear that it must stop
// for good. A gateway answers 401 only before it admits a call, so none runs twice.
func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	signing := s.agent.Client().Transport
	resp, err := signing.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || !s.isRegranted(req.Context(), resp) {
		return resp, err
	}
	_ = resp.Body.Close() // replaced by the second try
	again := req.Clone(req.Context())
	if again.Body, err = req.GetBody(); err != nil {
		return nil, err
	}
	return signing.RoundTrip(again)
}

// isRegranted never holds for a stopped lead or a sub-agent, which get no other token.
func (s signer) isRegranted(ctx context.Context, refused *http.Response) bool {
	var refusal api.Refusal
	if json.Unmarshal(client.Peek(refused), &refusal) != nil || refusal.Reason != api.ReasonRevoked || s.agent != s.config.Agent {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, regrantTime)
	defer cancel()
	held, err := s.agent.Token(ctx)
	was, errWas := token.PeekInsecure(strings.TrimPrefix(refused.Request.Header.Get("Authorization"), "DPoP "))
	is, errIs := token.PeekInsecure(held)
	return errors.Join(err, errWas, errIs) == nil && !reflect.DeepEqual(was.Details, is.Details)
}
