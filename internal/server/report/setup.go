package report

import (
	"context"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Setup says which of the first steps have been taken. A party without a name is not enrolled yet.
type Setup struct {
	Verifier, Lead store.Party
	Called         bool
	// FreeName is one that a first verifier can take. A removed one keeps its own.
	FreeName string
}

// Setup returns how far an authority has been set up.
func (p Reporter) Setup(ctx context.Context, by authority.Requester) (done Setup, err error) {
	r, err := p.read(ctx, by, authority.MayLook)
	if err != nil {
		return done, err
	}
	for kind, first := range map[api.PartyKind]*store.Party{api.Verifier: &done.Verifier, api.Lead: &done.Lead} {
		if parties, err := r.Parties(kind, "", 1); err != nil {
			return done, err
		} else if len(parties) > 0 {
			*first = parties[0]
		}
	}
	for done.FreeName = "files"; ; done.FreeName = "my-" + done.FreeName {
		if used, err := r.NameWasUsed(api.Verifier, done.FreeName); err != nil {
			return done, err
		} else if !used {
			break
		}
	}
	done.Called, err = r.HasHadCalls()
	return done, err
}
