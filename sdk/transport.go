package sdk

import (
	"context"
	"net/http"

	"github.com/mandat/mandat/internal/wire/holder"
)

// Client returns an HTTP client that calls tools as the agent. It renews the
// token and signs a proof for each request, which covers the body unless that
// is over 32 MiB or of unknown length.
//
// The token goes only to its audiences. A request for any other URL fails with
// an [*Error]. A redirect that leaves the audience which was called, even for
// another, is followed without the token from there on.
func (a *Agent) Client() *http.Client {
	hold := func(ctx context.Context) (*holding, error) { return a.hold(ctx, 0) }
	return &http.Client{Transport: transport{holder.Transport{Client: a.client, Hold: hold, Discard: a.discard}}}
}

// Token returns a current access token, for display or introspection. It is
// useless without a proof, which [Agent.Client] adds.
func (a *Agent) Token(ctx context.Context) (string, error) {
	held, err := a.hold(ctx, 0)
	if err != nil {
		return "", err
	}
	return held.Token, nil
}

// transport gives the shared transport's refusals this package's form.
type transport struct{ signing holder.Transport }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.signing.RoundTrip(req)
	return resp, public(err)
}
