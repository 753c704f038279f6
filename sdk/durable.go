package sdk

import (
	"context"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/holder"
)

// resumeOnce asks for a durable delegation, which the authority knows by its key.
func (a *Agent) resumeOnce(ctx context.Context, r Request) (*Agent, error) {
	details, err := r.details()
	if err != nil {
		return nil, err
	}
	var key did.Key
	held, err := a.asParent(ctx, r, func(parent *holding) (_ *holding, err error) {
		if key, err = credential.DurableKey(a.client.Key, parent.Claims.Subject, r.Resume); err != nil {
			return nil, err
		}
		consent, err := Consent(key, a.Issuer(), a.DID())
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
		defer cancel()
		asked := time.Now()
		reply, err := client.Call(ctx, a.client, api.Durable, api.DurableRequest{Token: parent.Token, Consent: consent, Details: details})
		if err != nil {
			return nil, public(err)
		}
		return holder.New(reply, asked)
	})
	if err != nil {
		return nil, err
	}
	return newAgent(a.client.As(key), held, a.journal), nil
}
